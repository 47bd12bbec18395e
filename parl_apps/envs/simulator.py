"""What the small built-in games share: slots held in plain arrays, which their kernels change in place."""

from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Snapshot, Spread, Step, in_one_piece
from parl_apps.runtime.compiled import cached


@cached()
def uniform(seed: np.uint64, draw: int) -> float:
    """The `draw`-th number in [0, 1) of a seed's SplitMix64 stream."""
    bits = seed + np.uint64(draw + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@cached()
def first_refused(chosen_E: Array, action_EN: Array, allowed_ENA: Array) -> int:
    """The flat index of an action in the chosen slots that is not allowed, or -1."""
    n_envs, n_agents, n_actions = allowed_ENA.shape
    for env in range(n_envs):
        for agent in range(n_agents if chosen_E[env] else 0):
            action = action_EN[env, agent]
            if not 0 <= action < n_actions or not allowed_ENA[env, agent, action]:
                return env * n_agents + agent
    return -1


class Simulator:
    """Each slot's whole game is one row of `world_EF`."""

    def __init__(self, spec: EnvSpec, world_EF: Array) -> None:
        n_envs = len(world_EF)
        self.spec = spec
        self.world_EF = world_EF
        self._obs_ENO = np.zeros((n_envs, spec.n_agents, *spec.obs_shape), np.float32)
        self._reward_EN = np.zeros((n_envs, spec.n_agents), np.float32)
        self._terminated_E = np.ones(n_envs, np.bool_)
        self._truncated_E = np.zeros(n_envs, np.bool_)
        self._crashed_E = np.zeros(n_envs, np.bool_)
        self._mask_ENA = np.ones((n_envs, spec.n_agents, spec.n_actions), np.bool_)
        self._state_ES = np.zeros((n_envs, 0), np.float32)
        self._slots = (self.world_EF, self._obs_ENO, self._reward_EN, self._terminated_E, self._truncated_E)
        """The arrays that every kernel takes first."""
        self.spread: Spread = in_one_piece

    def _advance(self, kernel: Any, action_E: Array) -> Step:
        arrays = (*self._slots, action_E)
        self.spread(lambda slots: kernel(*[array[slots] for array in arrays], self.spec.max_steps))
        return self._now()

    def _measures(self) -> dict[str, Array]:
        raise NotImplementedError

    def _now(self) -> Step:
        return Step(
            self._obs_ENO,
            self._state_ES,
            self._mask_ENA,
            self._reward_EN,
            self._terminated_E,
            self._truncated_E,
            self._crashed_E,
            self._measures(),
        )

    def _per_slot(self, values: Array, dtype: type, *shape: int) -> Array:
        """Kernels check no bounds, so a wrong shape must stop here."""
        return np.ascontiguousarray(values, dtype).reshape(len(self.world_EF), *shape)

    def _lasting(self) -> Snapshot:
        return {
            "world": self.world_EF,
            "obs": self._obs_ENO,
            "terminated": self._terminated_E,
            "truncated": self._truncated_E,
        }

    def snapshot(self) -> Snapshot:
        return {name: array.copy() for name, array in self._lasting().items()}

    def restore(self, snapshot: Snapshot) -> Step:
        for name, array in self._lasting().items():
            array[...] = snapshot[name]
        self._reward_EN[...] = 0
        return self._now()

    def close(self) -> None:
        """There is nothing to release."""
