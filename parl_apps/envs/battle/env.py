"""The battle simulator as a batched environment."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parl_apps.envs.battle.drawing import Camera, draw_battle
from parl_apps.envs.battle.engine import advance, deal
from parl_apps.envs.battle.fitted import Fitted
from parl_apps.envs.battle.heuristic import AttackNearest
from parl_apps.envs.battle.lineup import FixedLineup, RandomLineup
from parl_apps.envs.battle.maps import BattleMap, load_map, map_names
from parl_apps.envs.battle.reward import check_scale, return_range, reward_of
from parl_apps.envs.battle.terrain import load_terrain, terrain_rows
from parl_apps.envs.battle.units import BATTLE, FIRST_TARGET, HEAL, LOOPS_PER_STEP, NO_OP, UNIT
from parl_apps.envs.contract import Array, Entities, EnvSpec, Flags, Seeds, Snapshot, Step
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError

RULES_VERSION = 4
"""Raised by any release in which a battle plays out differently. Runs store it."""
_OPENING_LOOPS = 1
"""The enemies are already on their way when the agents first look."""


class BattleEnv:
    """`units_EU` holds each slot's allies, then its enemies."""

    def __init__(
        self,
        map_name: str,
        n_envs: int,
        max_steps: int | None = None,
        game: GameSettings | None = None,
        fitted: Fitted | None = None,
    ) -> None:
        """`game` gives the reward's settings, and a map file's content as a run stored it."""
        game = game or GameSettings(env=f"battle:{map_name}")
        name, scenario = load_map(map_name, game.facts.map_content)
        self.reward = reward_of(game)
        self.unit_names = list(scenario.roster)
        """Indexed by a unit's `kind`."""
        self._rows = terrain_rows(scenario.terrain)
        self._terrain = load_terrain(self._rows)
        self._lineup = (
            FixedLineup(scenario, self._terrain)
            if isinstance(scenario, BattleMap)
            else RandomLineup(scenario, self._terrain)
        )
        self.layout = layout = self._lineup.layout._replace(
            limit=min(max_steps or scenario.limit, scenario.limit)
        )
        self.ally_kinds: list[int] = np.unique(self._lineup.ally_types["kind"]).tolist()
        """Every kind that the allies can have."""
        self.spec = self._describe(name)
        self.enforce_masks = True
        self._map_name, self._camera = Path(name).name, Camera()

        n_agents, n_units = layout.n_allies, layout.n_allies + layout.n_enemies
        self.units_EU = np.zeros((n_envs, n_units), UNIT)
        self._battles_E = np.zeros(n_envs, BATTLE)
        self._battles_E["terminated"] = True
        self._lineup_EU = np.zeros_like(self.units_EU)
        self._no_action_EN = np.full((n_envs, n_agents), -1, np.int64)
        self._announced: tuple[Array, Array] | None = None
        """The heuristic's latest orders, and the battles as they stood then."""
        self._step = step = Step(
            obs_ENO=np.zeros((n_envs, n_agents, layout.obs_size), np.float32),
            state_ES=np.zeros((n_envs, layout.state_size), np.float32),
            mask_ENA=np.zeros((n_envs, n_agents, layout.n_actions), bool),
            reward_EN=np.zeros((n_envs, n_agents), np.float32),
            crashed_E=np.zeros(n_envs, bool),
            **self._views_of_battles(),
        )
        step.mask_ENA[..., NO_OP] = True
        self._anything_ENA = np.ones_like(step.mask_ENA)
        scratch_U4 = np.zeros((n_units, 4))
        outputs = (step.obs_ENO, step.state_ES, step.mask_ENA, step.reward_EN)
        self._arguments = (
            self.units_EU,
            self._battles_E,
            layout,
            self.reward,
            fitted or Fitted(),
            self._terrain,
            scratch_U4,
            *outputs,
        )

    def _views_of_battles(self) -> dict[str, Any]:
        battles_E = self._battles_E
        return {
            "terminated_E": battles_E["terminated"],
            "truncated_E": battles_E["truncated"],
            "measures": {
                "win_rate": battles_E["won"],
                "dead_allies": battles_E["dead_allies"],
                "dead_enemies": battles_E["dead_enemies"],
            },
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Copying or pickling parts a view from its array."""
        vars(self).update(state)
        self._step = replace(self._step, **self._views_of_battles())

    def _describe(self, name: str) -> EnvSpec:
        layout = self.layout
        real = f"smacv2:{name}" if layout.smacv2 else f"smac:{name if name in map_names() else 'MAP'}"
        hint = f"For the real StarCraft II, use --env {real}."
        if layout.smacv2 and layout.n_enemies < layout.n_allies:
            hint = ""
        returns = None
        check_scale(self._lineup.frailest_enemies, self.reward)
        if isinstance(self._lineup, FixedLineup):
            allies, enemies = np.split(self._lineup.units, [layout.n_allies])
            returns = return_range(allies, enemies, layout.limit, self.reward)
        return EnvSpec(
            name=f"battle:{name}",
            title=f"{Path(name).name} in the built-in battle simulator (not StarCraft II), "
            f"rules version {RULES_VERSION}",
            n_agents=layout.n_allies,
            obs_shape=(layout.obs_size,),
            n_actions=layout.n_actions,
            max_steps=layout.limit,
            state_size=layout.state_size,
            headline="win_rate",
            return_range=returns,
            steps_per_second=6.0,
            hint=hint,
            entities=self._entities(),
            rules_version=RULES_VERSION,
        )

    def _entities(self) -> Entities | None:
        layout, types = self.layout, self._lineup.ally_types
        if layout.healers and not layout.type_bits:
            return None
        healer_bits = np.unique(types["type_bit"][types["weapon"] == HEAL]).tolist()
        columns = tuple(layout.obs_size - layout.type_bits + bit for bit in healer_bits)
        return Entities(4, layout.n_enemies, layout.enemy_row, layout.ally_row, FIRST_TARGET, columns)

    def reset(self, which_E: Flags, seed_E: Seeds) -> Step:
        # Kernels check no bounds, so a wrong shape must stop here.
        which_E = np.array(which_E, bool).reshape(len(self.units_EU))
        seed_E = np.array(seed_E, np.uint64).reshape(len(self.units_EU))
        lineup_bytes = self._lineup_EU.view(np.uint8)  # NumPy copies records slowly, a field at a time.
        for slot in which_E.nonzero()[0]:
            lineup_bytes[slot] = self._lineup.draw(seed_E[slot]).view(np.uint8)
        deal(
            which_E,
            seed_E,
            self._lineup_EU,
            self._lineup.goal_span_2,
            self.layout.n_allies,
            self.units_EU,
            self._battles_E,
        )
        advance(which_E, _OPENING_LOOPS, self._no_action_EN, self._anything_ENA, *self._arguments)
        return self._step

    def step(self, action_EN: Array) -> Step:
        action_EN = np.array(action_EN, np.int64, order="C")
        if action_EN.shape != self._no_action_EN.shape:
            raise ValueError(f"expected actions of shape {self._no_action_EN.shape}, got {action_EN.shape}")
        live_E = ~(self._step.terminated_E | self._step.truncated_E)
        refused = advance(live_E, LOOPS_PER_STEP, action_EN, self._allowed(), *self._arguments)
        if refused >= 0:
            slot, agent = divmod(refused, self.layout.n_allies)
            raise ValueError(
                f"action {action_EN[slot, agent]} is not available to agent {agent} in slot {slot}"
            )
        return self._step

    def _allowed(self) -> Array:
        """The masks, and the heuristic's orders in the battles that stand as they did when it gave them."""
        if not self.enforce_masks:
            return self._anything_ENA
        if self._announced is None:
            return self._step.mask_ENA
        (action_EN, then_E), now_E = self._announced, self._battles_E
        same_E = (then_E["seed"] == now_E["seed"]) & (then_E["steps"] == now_E["steps"])
        ordered_ENA = action_EN[..., None] == np.arange(self.layout.n_actions)
        return self._step.mask_ENA | (ordered_ENA & same_E[:, None, None])

    def _announce(self, action_EN: Array) -> None:
        self._announced = action_EN.copy(), self._battles_E.copy()

    def observe(self) -> Step:
        """Look at every slot anew, after `units_EU` was changed. The last actions are forgotten."""
        every_E = np.ones(len(self.units_EU), bool)
        advance(every_E, 0, self._no_action_EN, self._anything_ENA, *self._arguments)
        return self._step

    def close(self) -> None:
        """There is nothing to release."""

    def heuristic(self, within_masks: bool = False) -> AttackNearest:
        return AttackNearest(self.units_EU, self._announce, within_masks)

    def draw(self, slot: int) -> NDArray[np.uint8]:
        progress = self._battles_E[slot]
        status = f"step {progress['steps']}"
        if progress["terminated"] or progress["truncated"]:
            status += ": won" if progress["won"] else ": lost" if progress["terminated"] else ": out of time"
        units = self.units_EU[slot]
        frame = self._camera.frame(units, slot, int(progress["steps"]))
        return draw_battle(self._rows, units, f"{self._map_name[:24]} (simulator), {status}", frame)

    def _whole_state(self) -> dict[str, Array]:
        step = self._step
        return {
            "units": self.units_EU.view(np.uint8),
            "battles": self._battles_E.view(np.uint8),
            "obs": step.obs_ENO,
            "state": step.state_ES,
            "mask": step.mask_ENA,
            "reward": step.reward_EN,
        }

    def snapshot(self) -> Snapshot:
        return {name: array.copy() for name, array in self._whole_state().items()}

    def restore(self, snapshot: Snapshot) -> Step:
        arrays = self._whole_state()
        if any(name not in snapshot or snapshot[name].shape != array.shape for name, array in arrays.items()):
            raise UserError(
                f"the saved battles do not fit {self.spec.name}: its map or the simulator has changed"
            )
        for name, array in arrays.items():
            array[...] = snapshot[name]
        return self._step


def make(argument: str, n_envs: int, game: GameSettings, training: bool) -> BattleEnv:
    return BattleEnv(argument, n_envs, game.max_episode_steps, game)
