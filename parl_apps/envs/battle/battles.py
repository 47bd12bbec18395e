"""A batch of battles between two armies. It knows no learner and no opponent."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from parl_apps.envs.battle.compiled import as_records
from parl_apps.envs.battle.drawing import Camera, draw_battle
from parl_apps.envs.battle.engine import play
from parl_apps.envs.battle.evidence import caveat
from parl_apps.envs.battle.fitted import Fitted, bounds
from parl_apps.envs.battle.lineup import FixedLineup, Lineup, RandomLineup, deal
from parl_apps.envs.battle.maps import BattleMap, RandomTeams, load_map, map_names, type_names
from parl_apps.envs.battle.observation import look
from parl_apps.envs.battle.orders import ORDER
from parl_apps.envs.battle.reward import check_scale, return_range, reward_of
from parl_apps.envs.battle.terrain import load_terrain, terrain_rows
from parl_apps.envs.battle.units import BATTLE, FIRST_TARGET, HEAL, LOOPS_PER_STEP, NO_OP, UNIT
from parl_apps.envs.contract import (
    Array,
    Entities,
    EnvSpec,
    Flags,
    Seeds,
    Snapshot,
    Spread,
    Step,
    in_one_piece,
)
from parl_apps.envs.settings import GameSettings
from parl_apps.envs.simulator import first_refused
from parl_apps.errors import UserError

RULES_VERSION = 5
"""Raised by any release in which a battle plays out differently. Runs store it."""
_OPENING_LOOPS = 1
"""The game's own units are already on their way when the agents first look."""
_VIEW = ("obs_ENO", "state_ES", "mask_ENA", "reward_EN")


class Battles:
    """`units_EU` holds each slot's first army, which the map calls its allies, and then its second.

    In each battle an army is either agents, which take `action_EU`, or the game's own units, which take
    `order_EU`. Only agents observe. The second army sees the map, and acts on it, in `mirror`.
    """

    def __init__(self, game: GameSettings, n_envs: int, fitted: Fitted | None = None) -> None:
        self.map_name, scenario = load_map(game.env.partition(":")[2].strip(), game.facts.map_content)
        self.reward, self._varies = reward_of(game), game.vary_rules
        self.unit_names = list(scenario.roster)
        """Indexed by a unit's `kind`."""
        self.rows = terrain_rows(scenario.terrain)
        self.terrain_1 = load_terrain(self.rows)
        if isinstance(scenario, BattleMap):
            self.lineup: Lineup = FixedLineup(scenario, self.terrain_1)
        else:
            self.lineup = RandomLineup(scenario, self.terrain_1)
        self.is_even, self.mirror = self.lineup.is_even, self.lineup.mirror
        limit = min(game.max_episode_steps or scenario.limit, scenario.limit)
        self.layouts = tuple(
            layout._replace(
                limit=limit, masks_range=int(game.action_mask), told_share=float(game.prob_obs_enemy)
            )
            for layout in self.lineup.layouts
        )
        self.armies = tuple(slice(each.first_ally, each.first_ally + each.n_allies) for each in self.layouts)
        check_scale(self.frailest(1), self.reward)
        self.specs = self._describe(scenario, 0), self._describe(scenario, 1)

        n_units = sum(self.lineup.sizes)
        self.units_EU = np.zeros((n_envs, n_units), UNIT)
        self.battles_E = np.zeros(n_envs, BATTLE)
        self.battles_E["terminated"] = True
        self.action_EU = np.zeros((n_envs, n_units), np.int64)
        self.order_EU = np.zeros((n_envs, n_units), ORDER)
        self.enforce_masks = True
        self._announced: dict[int, tuple[Array, Array]] = {}
        """By army, the heuristic's latest actions, and the battles as they stood then."""
        self._observers: list[int] = []
        """The armies that have been agents."""
        bounds_KC = np.array(bounds(fitted or Fitted(), varied=game.vary_rules), float)
        self._rules = as_records(*self.layouts), as_records(self.reward), bounds_KC
        self._camera = Camera()
        self.spread: Spread = in_one_piece
        self.steps = [self._step(army, **self.blank_view(army)) for army in range(2)]

    def blank_view(self, army: int) -> dict[str, Array]:
        layout, n_envs = self.layouts[army], len(self.battles_E)
        mask_ENA = np.zeros((n_envs, layout.n_allies, layout.n_actions), bool)
        mask_ENA[..., NO_OP] = True
        return {
            "obs_ENO": np.zeros((n_envs, layout.n_allies, layout.obs_size), np.float32),
            "state_ES": np.zeros((n_envs, layout.state_size), np.float32),
            "mask_ENA": mask_ENA,
            "reward_EN": np.zeros((n_envs, layout.n_allies), np.float32),
        }

    def _step(self, army: int, **view: Any) -> Step:
        battles_E = self.battles_E
        measures = {
            "win_rate": battles_E["won"][:, army],
            "dead_allies": battles_E["dead"][:, army],
            "dead_enemies": battles_E["dead"][:, 1 - army],
        }
        return Step(
            **view,
            terminated_E=battles_E["terminated"],
            truncated_E=battles_E["truncated"],
            crashed_E=np.zeros(len(battles_E), bool),
            measures=measures,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Copying or pickling parts a view from its array."""
        vars(self).update(state)
        views = [{name: getattr(step, name) for name in _VIEW} for step in self.steps]
        self.steps = [self._step(army, **view) for army, view in enumerate(views)]

    def frailest(self, army: int) -> Array:
        """The units with which an army is worth the least to its foes, as the map plays it."""
        types = self.lineup.types_22K[army, 1 - army].take(self.lineup.kinds[army])
        if isinstance(self.lineup, FixedLineup):
            return types
        return types.take([(types["max_health"] + types["max_shield"]).argmin()] * self.lineup.sizes[army])

    def _return_range(self, army: int) -> tuple[float, float] | None:
        """Against foes of either sort."""
        lineup, limit = self.lineup, self.layouts[army].limit
        if not isinstance(lineup, FixedLineup):
            return None
        allies = lineup.types_22K[army, 1].take(lineup.kinds[army])
        foes = (types.take(lineup.kinds[1 - army]) for types in lineup.types_22K[1 - army])
        lows, highs = zip(*(return_range(allies, each, limit, self.reward) for each in foes), strict=True)
        return min(lows), max(highs)

    def _describe(self, scenario: BattleMap | RandomTeams, army: int) -> EnvSpec:
        name, layout = self.map_name, self.layouts[army]
        real = f"smacv2:{name}" if layout.smacv2 else f"smac:{name if name in map_names() else 'MAP'}"
        hint = f"For the real StarCraft II, use --env {real}."
        if layout.smacv2 and layout.n_enemies < layout.n_allies:
            hint = ""
        variant = f", with prob_obs_enemy {layout.told_share:g}" * (layout.told_share < 1)
        variant += ", without the action mask" * (not layout.masks_range)
        variant += ", with varied constants" * self._varies
        return EnvSpec(
            name=f"battle:{name}",
            title=f"{Path(name).name} in the built-in battle simulator (not StarCraft II), "
            f"rules version {RULES_VERSION}{variant}",
            n_agents=layout.n_allies,
            obs_shape=(layout.obs_size,),
            n_actions=layout.n_actions,
            max_steps=layout.limit,
            state_size=layout.state_size,
            headline="win_rate",
            return_range=self._return_range(army),
            steps_per_second=6.0,
            hint=f"{caveat(name)}\n{hint}".strip(),
            entities=self._entities(scenario, army),
            rules_version=RULES_VERSION,
        )

    def _entities(self, scenario: BattleMap | RandomTeams, army: int) -> Entities | None:
        layout, types = self.layouts[army], self.lineup.types_22K[army, 1].take(self.lineup.kinds[army])
        if layout.healers and not layout.type_bits:
            return None
        healer_bits = np.unique(types["type_bit"][types["weapon"] == HEAL]).tolist()
        columns = tuple(layout.obs_size - layout.type_bits + bit for bit in healer_bits)
        rows = layout.n_enemies, layout.enemy_row, layout.ally_row
        return Entities(4, *rows, FIRST_TARGET, columns, *type_names(scenario, army))

    @property
    def live_E(self) -> Flags:
        return ~(self.steps[0].terminated_E | self.steps[0].truncated_E)

    def in_view(self, army: int) -> Array:
        """`[E, U]`: the units' indices as an army numbers them, its own first and then its foes."""
        own, foes = self.armies[army], self.armies[1 - army]
        own_EN = np.tile(np.arange(own.start, own.stop), (len(self.units_EU), 1))
        return np.hstack([own_EN, self.units_EU["listed"][:, foes]])

    def reset(self, which_E: Flags, seed_E: Seeds, by_agents_E2: ArrayLike = (True, False)) -> None:
        # Kernels check no bounds, so a wrong shape must stop here.
        n_envs, lineup = len(self.battles_E), self.lineup
        which_E = np.array(which_E, bool).reshape(n_envs)
        seed_E = np.array(seed_E, np.uint64).reshape(n_envs)
        by_agents_E2 = np.array(by_agents_E2, bool).reshape(-1, 2)
        start_EPSU = lineup.draw(which_E, seed_E, by_agents_E2)
        tables = start_EPSU, lineup.types_22K, lineup.goal_span_22, self._rules[0]
        used = deal(which_E, seed_E, by_agents_E2, *tables, self.units_EU, self.battles_E)
        self._observers = [army for army in range(2) if used >> army & 1 or army in self._observers]
        self._play(which_E, _OPENING_LOOPS)

    def act(self, army: int, action_EN: ArrayLike, chosen_E: Flags | None = None) -> None:
        """Note an army's actions in the chosen slots, or else the live ones. A refusal changes nothing."""
        action_EN, own_EN = np.array(action_EN, np.int64, order="C"), self.action_EU[:, self.armies[army]]
        if action_EN.shape != own_EN.shape:
            raise ValueError(f"expected actions of shape {own_EN.shape}, got {action_EN.shape}")
        refused = first_refused(self.live_E if chosen_E is None else chosen_E, action_EN, self._allowed(army))
        if refused >= 0:
            slot, agent = divmod(refused, own_EN.shape[1])
            raise ValueError(
                f"action {action_EN[slot, agent]} is not available to agent {agent} in slot {slot}"
            )
        np.copyto(own_EN, action_EN, where=True if chosen_E is None else chosen_E[:, None])

    def advance(self, live_E: Flags | None = None) -> None:
        """One step of the live slots. Every army of agents must have been given its actions through `act`."""
        self.spread(partial(self._play, self.live_E if live_E is None else live_E, LOOPS_PER_STEP))

    def observe(self) -> None:
        """Look at every slot anew, after `units_EU` was changed. The last actions are forgotten."""
        self._play(np.ones(len(self.battles_E), bool), 0)

    def _play(self, chosen_E: Flags, loops: int, slots: slice = slice(None)) -> None:
        """Threads may call this at once, each for its own `slots`."""
        is_all = slots.stop is None  # Slicing would be a tenth of a lone battle's step.
        world: Any = chosen_E, self.action_EU, self.order_EU, self.units_EU, self.battles_E
        chosen_E, action_EU, order_EU, units_EU, battles_E = world if is_all else [x[slots] for x in world]
        play(chosen_E, loops, action_EU, order_EU, units_EU, battles_E, *self._rules, self.terrain_1)
        for army in self._observers:
            step = self.steps[army]
            view: Any = step.obs_ENO, step.state_ES, step.mask_ENA, step.reward_EN
            view = view if is_all else [x[slots] for x in view]
            look(chosen_E, units_EU, battles_E, army, self._rules[0], self.terrain_1, *view)

    def _allowed(self, army: int) -> Array:
        """The masks, and the heuristic's actions in the battles that stand as they did when it chose them."""
        mask_ENA = self.steps[army].mask_ENA
        if not self.enforce_masks:
            return np.ones_like(mask_ENA)
        if army not in self._announced:
            return mask_ENA
        (action_EN, then_E), now_E = self._announced[army], self.battles_E
        same_E = (then_E["seed"] == now_E["seed"]) & (then_E["steps"] == now_E["steps"])
        ordered_ENA = action_EN[..., None] == np.arange(mask_ENA.shape[2])
        return mask_ENA | (ordered_ENA & same_E[:, None, None])

    def announce(self, army: int, action_EN: Array) -> None:
        """Let the army take these actions in the next step, though they be masked."""
        self._announced[army] = action_EN.copy(), self.battles_E.copy()

    def draw(self, slot: int, opponent: str = "", army: int = 0) -> NDArray[np.uint8]:
        progress = self.battles_E[slot]
        status = f"step {progress['steps']}"
        if progress["terminated"] or progress["truncated"]:
            ending = "won" if progress["won"][army] else "lost" if progress["terminated"] else "out of time"
            status += f": {ending}"
        status += f"\nagainst {opponent if len(opponent) <= 40 else '...' + opponent[-37:]}" * bool(opponent)
        units = self.units_EU[slot]
        frame = self._camera.frame(units, slot, int(progress["steps"]))
        caption = f"{Path(self.map_name).name[:24]} (simulator), {status}"
        return draw_battle(self.rows, units, caption, frame, army)

    def _whole_state(self, armies: list[int]) -> Snapshot:
        views = {f"{name}_{army}": getattr(self.steps[army], name) for army in armies for name in _VIEW}
        return {"units_EU": self.units_EU.view(np.uint8), "battles_E": self.battles_E.view(np.uint8), **views}

    def snapshot(self) -> Snapshot:
        return {name: array.copy() for name, array in self._whole_state(self._observers).items()}

    def restore(self, snapshot: Snapshot) -> None:
        observers = [army for army in range(2) if f"obs_ENO_{army}" in snapshot]
        arrays = self._whole_state(observers)
        if any(name not in snapshot or snapshot[name].shape != array.shape for name, array in arrays.items()):
            raise UserError(
                f"the saved battles do not fit {self.specs[0].name}: its map or the simulator has changed"
            )
        self._observers = observers
        for name, array in arrays.items():
            array[...] = snapshot[name]
