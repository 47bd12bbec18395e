"""The simulator behind the methods of SMAC's `StarCraft2Env`, for code written in PyMARL's manner."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from parl_apps.envs.battle.env import BattleEnv
from parl_apps.envs.battle.observation import PLAYABLE
from parl_apps.envs.battle.reward import full_worth
from parl_apps.envs.battle.terrain import SIZE
from parl_apps.envs.battle.units import FIRST_TARGET
from parl_apps.envs.contract import Array, BatchEnv, Floats
from parl_apps.envs.settings import REWARD_OPTIONS, SMACV2_OPTIONS, GameSettings
from parl_apps.errors import UserError
from parl_apps.settings import Count, Settings
from parl_apps.wrappers.built_in import open_for_others

_GAME_OPTIONS = ("opponent", "vary_rules", *REWARD_OPTIONS, *SMACV2_OPTIONS)
_FIXED = {
    "step_mul": 8,
    "move_amount": 2,
    "difficulty": "7",
    "obs_all_health": True,
    "obs_own_health": True,
    "obs_pathing_grid": False,
    "obs_terrain_height": False,
}
_ONLY_FOR_THE_GAME = {
    "game_version": None,
    "replay_dir": "",
    "replay_prefix": "",
    "window_size_x": 1920,
    "window_size_y": 1200,
    "debug": False,
}
_ENEMY_TYPES = {
    "baneling": 9,
    "colossus": 4,
    "hydralisk": 107,
    "marauder": 51,
    "marine": 48,
    "medivac": 54,
    "spine_crawler": 98,
    "stalker": 74,
    "zealot": 73,
    "zergling": 105,
}
"""The game's numbers for its stock units."""
_FIRST_ALLY_TYPE = 1970
"""SMAC's allies are units of the map's own, which are numbered after the game's, in their names' order."""
_MAP_TYPES = {
    ("marine",): "marines",
    ("stalker",): "stalkers",
    ("zealot",): "zealots",
    ("hydralisk",): "hydralisks",
    ("colossus",): "colossus",
    ("baneling", "zergling"): "bane",
    ("stalker", "zealot"): "stalkers_and_zealots",
    ("colossus", "stalker", "zealot"): "colossi_stalkers_zealots",
    ("marauder", "marine", "medivac"): "MMM",
}
"""By the allies' units."""


class _Options(Settings):
    """SMAC's arguments, with SMAC's defaults."""

    seed: Count | None = None
    continuing_episode: bool = False
    obs_last_action: bool = False
    obs_instead_of_state: bool = False
    obs_timestep_number: bool = False
    state_last_action: bool = True
    state_timestep_number: bool = False
    heuristic_ai: bool = False
    heuristic_rest: bool = False


class StarCraft2Env:
    """One battle at a time in the built-in simulator, which is not StarCraft II."""

    map_x = map_y = SIZE
    max_distance_x = max_distance_y = PLAYABLE
    force_restarts = 0
    _min_unit_type, _step_mul, _move_amount = _FIRST_ALLY_TYPE, _FIXED["step_mul"], _FIXED["move_amount"]

    def __init__(self, map_name: str = "8m", **arguments: Any) -> None:
        for name, value in _FIXED.items():
            if str(arguments.pop(name, value)) != str(value):
                raise UserError(f"the battle simulator plays only with {name}={value!r}")
        of_the_game = {name: arguments.pop(name) for name in _GAME_OPTIONS if name in arguments}
        game = GameSettings.parse({"env": f"battle:{map_name}", **of_the_game})
        unused = {name: arguments.pop(name, default) for name, default in _ONLY_FOR_THE_GAME.items()}
        self._options = _Options.parse(arguments)
        # SMAC keeps its arguments as attributes.
        vars(self).update(_FIXED | unused | self._options.model_dump(exclude={"seed"}))
        vars(self).update(game.model_dump(include=set(_GAME_OPTIONS)), _seed=self._options.seed)
        if not isinstance(env := open_for_others(game, 1), BattleEnv):
            raise UserError("a StarCraft2Env plays one army; PettingZooEnv takes opponent='rival'")
        self._env = env
        self._layout = layout = self._env.layout
        self._rng = np.random.default_rng(self._options.seed)
        self._heuristic = self._env.heuristic(within_masks=self._options.heuristic_rest)
        self.map_name = map_name
        self.n_agents, self.n_enemies = layout.n_allies, layout.n_enemies
        self.n_actions, self.episode_limit = layout.n_actions, layout.limit
        self.n_actions_no_attack, self.n_actions_move, self.unit_type_bits = FIRST_TARGET, 4, layout.type_bits
        self.shield_bits_ally, self.shield_bits_enemy = layout.ally_shields, layout.enemy_shields
        self.ally_state_attr_names, self.enemy_state_attr_names = self._features().values()
        allies = tuple(
            self._env.battles.unit_names[kind] for kind in np.unique(self._env.battles.lineup.kinds[0])
        )
        self.map_type = _MAP_TYPES.get(allies)
        self._ally_types = {name: _FIRST_ALLY_TYPE + place for place, name in enumerate(allies)}
        vars(self).update({f"{name}_id": self._ally_types.get(name, 0) for name in _ENEMY_TYPES})
        self.battles_won = self.battles_game = self.timeouts = self._episode_count = self._total_steps = 0
        self.reward, self._one_hot_AA = 0.0, np.eye(self.n_actions, dtype=np.float32)
        others = ("obs_instead_of_state", "state_timestep_number", "heuristic_ai")
        self._has_engines_state = self._options.state_last_action and not any(vars(self)[n] for n in others)
        self.reset()

    @property
    def batch_env(self) -> BatchEnv:
        """For `load_policy`, whose baselines read the game."""
        return self._env

    @property
    def _units(self) -> Array:
        return self._env.units_EU[0]

    @property
    def drawn_opponent(self) -> str:
        """Whom this battle is fought against. It is not in `info`, whose values PyMARL adds up."""
        return self._env.opponents[self._env.drawn_E[0]].name

    def reset(self) -> tuple[list[Floats], Floats]:
        self._step = self._env.reset(np.ones(1, bool), self._rng.integers(2**63, size=1, dtype=np.uint64))
        self._episode_steps = 0
        self.win_counted = self.defeat_counted = self._is_over = False
        self._previous_units: bytes | None = None
        self._memory_ENM = np.zeros((1, self.n_agents, 1), np.float32)
        self.last_action = np.zeros((self.n_agents, self.n_actions), np.float32)
        return self.get_obs(), self.get_state()

    def step(self, actions: Any) -> tuple[float, bool, dict[str, Any]]:
        if self._is_over:
            raise UserError("the battle is over; call reset()")
        is_plain = type(actions) is np.ndarray and actions.ndim == 1 and actions.dtype.kind == "i"
        chosen = actions.tolist() if is_plain else list(map(int, actions))
        if len(chosen) != self.n_agents:
            raise UserError(f"expected {self.n_agents} actions, one per agent, got {len(chosen)}")
        action_EN = chosen_N = actions if is_plain else np.array(chosen)
        if self._options.heuristic_ai:
            chosen_N = chosen_N.copy()
            action_EN, self._memory_ENM = self._heuristic.act(self._step, self._memory_ENM, self._rng)
            for agent, action in enumerate(action_EN[0].tolist()):
                actions[agent] = action
        else:
            is_available, n_actions = self._step.mask_ENA.tobytes(), self.n_actions
            for agent, action in enumerate(chosen):
                if not (0 <= action < n_actions and is_available[agent * n_actions + action]):
                    raise AssertionError(f"Agent {agent} cannot perform action {action}")
        self.last_action = self._one_hot_AA.take(chosen_N, 0)
        self._previous_units = self._env.units_EU.tobytes()
        step = self._step = self._env.step_unchecked(action_EN)
        self._episode_steps += 1
        self._total_steps += 1

        measures, timed_out = step.measures, step.truncated_E.item()
        info: dict[str, Any] = {
            "battle_won": bool(measures["win_rate"].item()),
            "dead_allies": int(measures["dead_allies"].item()),
            "dead_enemies": int(measures["dead_enemies"].item()),
        }
        if timed_out and self._options.continuing_episode:
            info["episode_limit"] = True
        self.reward, self._is_over = step.reward_EN.item(0), timed_out or step.terminated_E.item()
        if self._is_over:
            self._count_ending(info["battle_won"], timed_out)
        return self.reward, self._is_over, info

    def _count_ending(self, won: bool, timed_out: bool) -> None:
        # With nobody left it is a draw, but on a map with medivacs SMAC finds the defeat first.
        is_draw = not (self._units["health"] > 0).any() and not self._layout.healers
        self.win_counted, self.defeat_counted = won, not (won or timed_out or is_draw)
        self.battles_game += 1
        self._episode_count += 1
        self.battles_won += won
        self.timeouts += timed_out

    def get_obs_agent(self, agent_id: int) -> Floats:
        obs_O, layout = self._step.obs_ENO[0, agent_id], self._layout
        if self._options.obs_last_action:
            first = 4 + self.n_enemies * layout.enemy_row
            before, allies, own = np.split(obs_O, [first, first + (self.n_agents - 1) * layout.ally_row])
            rows = allies.reshape(-1, layout.ally_row)
            seen_actions = np.delete(self.last_action, agent_id, 0) * rows[:, :1]
            obs_O = np.concatenate([before, np.hstack([rows, seen_actions]).ravel(), own])
        if not self._options.obs_timestep_number:
            return obs_O.copy()
        # SMAC leaves room for the clock among the agent's own features, and then puts it after them.
        spare = [] if layout.smacv2 else [0]
        return np.append(obs_O, np.array([*spare, self._episode_steps / self.episode_limit], np.float32))

    def get_obs(self) -> list[Floats]:
        if self._options.obs_last_action or self._options.obs_timestep_number:
            return [self.get_obs_agent(agent) for agent in range(self.n_agents)]
        return list(self._step.obs_ENO[0].copy())

    def get_state_dict(self) -> dict[str, Any]:
        n_ally_values = self.n_agents * self.get_ally_num_attributes()
        allies, enemies = np.split(self._step.state_ES[0, : -self.last_action.size].copy(), [n_ally_values])
        state: dict[str, Any] = {
            "allies": allies.reshape(self.n_agents, -1),
            "enemies": enemies.reshape(self.n_enemies, -1),
        }
        if self._options.state_last_action:
            state["last_action"] = self.last_action
        if self._options.state_timestep_number:
            state["timestep"] = self._episode_steps / self.episode_limit
        return state

    def get_state(self) -> Floats:
        if self._has_engines_state:
            return self._step.state_ES[0].copy()
        options = self._options
        if options.obs_instead_of_state:
            return np.concatenate(self.get_obs(), dtype=np.float32)
        parts = [self._step.state_ES[0, : -self.last_action.size]]
        if options.state_last_action:
            parts.append(self.last_action.ravel())
        if options.state_timestep_number:
            parts.append(np.array([self._episode_steps / self.episode_limit]))
        return np.concatenate(parts, dtype=np.float32)

    def get_avail_agent_actions(self, agent_id: int) -> list[int]:
        return self._step.mask_ENA[0, agent_id].view(np.uint8).tolist()

    def get_avail_actions(self) -> list[list[int]]:
        return self._step.mask_ENA[0].view(np.uint8).tolist()

    def get_obs_move_feats_size(self) -> int:
        return self.n_actions_move

    def get_obs_enemy_feats_size(self) -> tuple[int, int]:
        return self.n_enemies, self._layout.enemy_row

    def get_obs_ally_feats_size(self) -> tuple[int, int]:
        last_action = self.n_actions * self._options.obs_last_action
        return self.n_agents - 1, self._layout.ally_row + last_action

    def get_obs_own_feats_size(self) -> int:
        place_or_clock = 2 if self._layout.smacv2 else self._options.obs_timestep_number
        return 1 + self.shield_bits_ally + self.unit_type_bits + place_or_clock

    def get_obs_size(self) -> int:
        """As in SMAC, one short of the vector's length where `obs_timestep_number` is set."""
        return len(self.get_obs_agent(0)) - (self._options.obs_timestep_number and not self._layout.smacv2)

    def get_state_size(self) -> int:
        if self._options.obs_instead_of_state:
            return self.n_agents * self.get_obs_size()
        return len(self.get_state())

    def get_ally_num_attributes(self) -> int:
        return len(self._features()["agent_features"])

    def get_enemy_num_attributes(self) -> int:
        return len(self._features()["enemy_features"])

    def get_total_actions(self) -> int:
        return self.n_actions

    def _features(self) -> dict[str, list[str]]:
        layout = self._layout
        types = [f"type_{bit}" for bit in range(layout.type_bits)]
        return {
            "agent_features": ["health", "energy/cooldown", "rel_x", "rel_y"]
            + ["shield"] * layout.ally_shields
            + types,
            "enemy_features": ["health", "rel_x", "rel_y"] + ["shield"] * layout.enemy_shields + types,
        }

    def get_env_info(self) -> dict[str, Any]:
        return {
            "state_shape": self.get_state_size(),
            "obs_shape": self.get_obs_size(),
            "n_actions": self.n_actions,
            "n_agents": self.n_agents,
            "episode_limit": self.episode_limit,
            **self._features(),
        }

    def get_stats(self) -> dict[str, float]:
        return {
            "battles_won": self.battles_won,
            "battles_game": self.battles_game,
            "battles_draw": self.timeouts,
            "win_rate": self.battles_won / max(self.battles_game, 1),
            "timeouts": self.timeouts,
            "restarts": self.force_restarts,
        }

    def get_visibility_matrix(self) -> Array:
        units, agents = self._units, self._units[: self.n_agents, None]
        in_sight_NU = np.hypot(units["x"] - agents["x"], units["y"] - agents["y"]) < agents["sight"]
        np.fill_diagonal(in_sight_NU, False)
        return in_sight_NU & (units["health"] > 0) & (agents["health"] > 0)

    def _messages(self, units: Array) -> dict[int, SimpleNamespace]:
        return dict(enumerate(map(self._message, units)))

    @property
    def agents(self) -> dict[int, SimpleNamespace]:
        return self._messages(self._units[: self.n_agents])

    @property
    def enemies(self) -> dict[int, SimpleNamespace]:
        return self._messages(self._units[self.n_agents :])

    def _previous(self, army: int) -> dict[int, SimpleNamespace] | None:
        if self._previous_units is None:
            return None
        units = np.frombuffer(self._previous_units, self._units.dtype)
        return self._messages(units[self._env.battles.armies[army]])

    @property
    def previous_ally_units(self) -> dict[int, SimpleNamespace] | None:
        return self._previous(0)

    @property
    def previous_enemy_units(self) -> dict[int, SimpleNamespace] | None:
        return self._previous(1)

    @property
    def death_tracker_ally(self) -> Array:
        return (self._units["health"][: self.n_agents] <= 0).astype(float)

    @property
    def death_tracker_enemy(self) -> Array:
        return (self._units["health"][self.n_agents :] <= 0).astype(float)

    @property
    def max_reward(self) -> float:
        return (
            full_worth(self._units[self.n_agents :], self._env.battles.reward) + self._env.battles.reward.win
        )

    def get_unit_by_id(self, a_id: int) -> SimpleNamespace:
        return self._message(self._units[: self.n_agents][a_id])

    def get_unit_types(self) -> list[str]:
        return [self._env.battles.unit_names[kind] for kind in self._units["kind"]]

    def get_unit_type_id(self, unit: SimpleNamespace, ally: bool) -> int:
        return int(unit.type_bit)

    def unit_shoot_range(self, agent_id: int) -> float:
        return float(self._units["mask_range"][agent_id])

    def unit_sight_range(self, agent_id: int) -> float:
        return float(self._units["sight"][agent_id])

    def unit_max_cooldown(self, unit: SimpleNamespace) -> float:
        return float(unit.cooldown_scale)

    def unit_max_shield(self, unit: SimpleNamespace) -> float | None:
        return unit.shield_max or None

    @staticmethod
    def distance(x1: float, y1: float, x2: float, y2: float) -> float:
        return math.hypot(x2 - x1, y2 - y1)

    def _message(self, unit: np.void) -> SimpleNamespace:
        """The commonly read fields of the game's unit message, and two that the methods above read."""
        name = self._env.battles.unit_names[unit["kind"]]
        return SimpleNamespace(
            unit_type=(_ENEMY_TYPES if unit["army"] else self._ally_types).get(name, 0),
            type_bit=unit["type_bit"],
            cooldown_scale=unit["cooldown_scale"],
            radius=float(unit["radius"]),
            energy=float(unit["energy"]),
            pos=SimpleNamespace(x=float(unit["x"]), y=float(unit["y"])),
            health=float(unit["health"]),
            health_max=float(unit["max_health"]),
            shield=float(unit["shield"]),
            shield_max=float(unit["max_shield"]),
            weapon_cooldown=max(float(unit["cooldown"]), 0.0),
        )

    def render(self, mode: str = "human") -> Array:
        """An RGB picture, in either mode: the simulator opens no window."""
        return self._env.draw(0)

    def seed(self) -> int | None:
        return self._options.seed

    def save_replay(self) -> None:
        raise UserError("only StarCraft II writes .SC2Replay files; render() gives the simulator's frames")

    def full_restart(self) -> None:
        """There is no game process to restart."""

    def close(self) -> None:
        self._env.close()
