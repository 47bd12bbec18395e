"""The recorded 3m battles of the real game, and how to put the simulator into their states."""

from pathlib import Path

import numpy as np

from parl_apps.envs.battle.env import BattleEnv
from parl_apps.envs.battle.fitted import Fitted
from parl_apps.envs.battle.observation import CENTRE, PLAYABLE

N_AGENTS, HEALTH, COOLDOWN_SCALE, GOAL = 3, 45, 15, 9 + 16j


class Recording:
    """Axes: `E` battles, `K` copies, `T` steps, `U` units (allies first). Places are complex numbers."""

    def __init__(self, evidence: Path, battles: slice = slice(None)) -> None:
        with np.load(evidence / "episodes" / "3m.npz") as file:
            self.arrays = {name: file[name][battles] for name in file}
        state_ETS = self.arrays["state"]
        allies = state_ETS[..., :12].reshape(*state_ETS.shape[:2], N_AGENTS, 4)
        enemies = state_ETS[..., 12:21].reshape(*state_ETS.shape[:2], N_AGENTS, 3)
        health_ETU, x_ETU, y_ETU = np.moveaxis(np.concatenate([allies[..., [0, 2, 3]], enemies], 2), 3, 0)
        self.health_ETU = np.round(health_ETU * HEALTH)
        self.place_ETU = (x_ETU + 1j * y_ETU) * PLAYABLE + CENTRE * (1 + 1j)
        self.cooldown_ETN = allies[..., 1] * COOLDOWN_SCALE
        self.length_E = self.arrays["length"]

    def start(self, fitted: Fitted | None = None, n_copies: int = 1) -> BattleEnv:
        """`n_copies` slots in a row for each battle, with the enemies numbered as they were in it."""
        n_slots = len(self.length_E) * n_copies
        env = BattleEnv("3m", n_slots, fitted=fitted)
        env.reset(np.ones(n_slots, bool), np.arange(n_slots, dtype=np.uint64))
        enemy_EU = np.repeat(self.place_ETU[:, 0, N_AGENTS:], n_copies, axis=0)
        goal_EU = GOAL + enemy_EU - enemy_EU.mean(1, keepdims=True)
        env.units_EU["goal_x"][:, N_AGENTS:], env.units_EU["goal_y"][:, N_AGENTS:] = (
            goal_EU.real,
            goal_EU.imag,
        )
        return env

    def impose(self, env: BattleEnv, step: int) -> None:
        """Set what the recording shows. The enemies' targets and cooldowns are not in it, and play on."""
        units_EKU = env.units_EU.reshape(len(self.length_E), -1, 2 * N_AGENTS)
        allies_EKN, place_E1U = units_EKU[..., :N_AGENTS], self.place_ETU[:, step, None]
        units_EKU["x"], units_EKU["y"] = place_E1U.real, place_E1U.imag
        units_EKU["health"] = self.health_ETU[:, step, None]
        allies_EKN["cooldown"] = self.cooldown_ETN[:, step, None]
        allies_EKN["winding"] *= allies_EKN["cooldown"] == 0
        env.observe()


def one_step_errors(recording: Recording, fitted: Fitted | None = None) -> dict[str, dict[str, float]]:
    """From each recorded state and action, how far the next state is from the recorded one."""
    env = recording.start(fitted)
    env.battles.enforce_masks = False
    position, health, unchanged_position, unchanged_health = [], [], [], []
    for step in range(recording.length_E.max()):
        recording.impose(env, step)
        env.step(recording.arrays["actions"][:, step])
        units_EU = env.units_EU
        place_EU, health_EU = recording.place_ETU[:, step + 1], recording.health_ETU[:, step + 1]
        playing_EU = (step < recording.length_E)[:, None] & (recording.health_ETU[:, step] > 0)
        surviving_EU = playing_EU & (health_EU > 0) & (units_EU["health"] > 0)
        for errors, counted_EU, error_EU in (
            (position, surviving_EU, units_EU["x"] + 1j * units_EU["y"] - place_EU),
            (unchanged_position, surviving_EU, recording.place_ETU[:, step] - place_EU),
            (health, playing_EU, units_EU["health"] - health_EU),
            (unchanged_health, playing_EU, recording.health_ETU[:, step] - health_EU),
        ):
            errors.append(np.where(counted_EU, abs(error_EU), np.nan))
    named = {
        "position": position,
        "position_if_unchanged": unchanged_position,
        "health": health,
        "health_if_unchanged": unchanged_health,
    }
    return {
        side: {name: float(np.nanmean(np.array(errors)[..., units])) for name, errors in named.items()}
        for side, units in (("allies", slice(N_AGENTS)), ("enemies", slice(N_AGENTS, None)))
    }
