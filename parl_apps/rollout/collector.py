"""Plays a batch of games a fixed number of rows at a time, restarting each game as it ends."""

from collections.abc import Callable
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, BatchEnv, Flags, Floats, Restorable, Step
from parl_apps.replay.trajectory import SHOWN, Trajectory
from parl_apps.rollout.episodes import CrashGuard, Episode, with_noise
from parl_apps.rollout.seeds import Purpose, draw_seeds
from parl_apps.runtime.watchdog import tick

Games = dict[str, Any]
"""Games in progress, as plain arrays: enough for another process to play on from there."""
Explore = Callable[[Step, Floats], tuple[Array, Floats, dict[str, Array]]]


def _stacked(rows: list[dict[str, Array]]) -> dict[str, Any]:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


class Collector:
    def __init__(self, env: BatchEnv, n_envs: int, memory_size: int) -> None:
        self._env = env
        self._guard = CrashGuard(env.spec, n_envs)
        self._step: Step | None = None
        self._memory_ENM = np.zeros((n_envs, env.spec.n_agents, memory_size), np.float32)
        self._return_EN = np.zeros((n_envs, env.spec.n_agents))
        self._length_E = np.zeros(n_envs, np.int64)

    def snapshot(self) -> Games | None:
        """None where the game cannot be saved: a fresh collector then starts new episodes."""
        if not isinstance(self._env, Restorable):
            return None
        return {
            "env": self._env.snapshot(),
            "memory": self._memory_ENM.copy(),
            "return": self._return_EN.copy(),
            "length": self._length_E.copy(),
        }

    def restore(self, games: Games) -> None:
        assert isinstance(self._env, Restorable)
        self._step = self._env.restore(games["env"])
        self._memory_ENM = games["memory"].copy()
        self._return_EN, self._length_E = games["return"].copy(), games["length"].copy()

    def abandon(self) -> None:
        """Give up the games in progress: the next rows open new episodes."""
        self._step = None

    def collect(
        self, explore: Explore, n_rows: int, rng: np.random.Generator, obs_noise: float = 0.0
    ) -> tuple[Trajectory, list[Episode]]:
        """The next rows of every slot, and the episodes that ended in them, earliest first.

        Observations are both shown and recorded under `obs_noise`.
        """
        step = self._step or self._restart(np.ones(len(self._length_E), bool), rng)
        first_memory_ENM, rows, extras, episodes = self._memory_ENM.copy(), [], [], []
        for _ in range(n_rows):
            tick()
            seen = with_noise(step, obs_noise, rng)
            row = self._row(seen, step)
            closing_E = row["closing_TE"]
            action_EN, self._memory_ENM, extra = explore(seen, self._memory_ENM)
            if SHOWN in extra:
                row["obs_TENO"] = extra.pop(SHOWN)
            step = self._env.step(action_EN)
            rows.append({**row, "action_TEN": action_EN.copy(), "reward_TEN": step.reward_EN.copy()})
            extras.append({name: array.copy() for name, array in extra.items()})
            self._return_EN += step.reward_EN
            self._length_E += ~closing_E
            if not np.count_nonzero(ended_E := step.done_E | closing_E):  # quicker than any()
                continue

            for slot in np.flatnonzero(ended_E & ~closing_E & ~step.crashed_E).tolist():
                self._guard.finished(slot)
                episodes.append(Episode.ending_at(step, slot, self._return_EN[slot], self._length_E[slot]))
            restarting_E = closing_E | self._note_crashes(step)
            if restarting_E.any():
                step = self._restart(restarting_E, rng)
        self._step = step
        unknown = {name: np.zeros_like(rows[-1][name]) for name in ("action_TEN", "reward_TEN")}
        next_row = _stacked([self._row(with_noise(step, obs_noise, rng), step) | unknown])
        following = Trajectory(**next_row, first_memory_ENM=self._memory_ENM.copy())
        more: dict[str, Any] = {
            "extras": _stacked(extras),
            "first_memory_ENM": first_memory_ENM,
            "following": following,
        }
        return Trajectory(**_stacked(rows), **more), episodes

    def _row(self, step: Step, true: Step) -> dict[str, Array]:
        noisy = step is not true and not self._env.spec.pixels
        return ({"true_obs_TENO": true.obs_ENO.copy()} if noisy else {}) | {
            "obs_TENO": (step.obs_ENO[:, :, -1:] if self._env.spec.pixels else step.obs_ENO).copy(),
            "state_TES": step.state_ES.copy(),
            "mask_TENA": step.mask_ENA.copy(),
            "opening_TE": self._length_E == 0,
            "closing_TE": step.done_E,
            "terminated_TE": step.terminated_E.copy(),
        }

    def _restart(self, which_E: Flags, rng: np.random.Generator) -> Step:
        self._memory_ENM[which_E] = self._return_EN[which_E] = self._length_E[which_E] = 0
        step = self._env.reset(which_E, draw_seeds(Purpose.TRAINING, len(which_E), rng))
        crashed_E = self._note_crashes(step)
        return self._restart(crashed_E, rng) if crashed_E.any() else step

    def _note_crashes(self, step: Step) -> Flags:
        for slot in np.flatnonzero(step.crashed_E).tolist():
            self._guard.crashed(slot)
        return step.crashed_E.copy()
