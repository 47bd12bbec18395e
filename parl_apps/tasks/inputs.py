"""What an agent's network reads: its observation, then perhaps its last action and its id."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats


@dataclass(frozen=True)
class Inputs:
    spec: EnvSpec
    last_action: bool
    agent_id: bool

    @property
    def n_obs(self) -> int:
        return self.spec.obs_shape[0]

    @property
    def n_last(self) -> int:
        return self.spec.n_actions * self.last_action

    @property
    def size(self) -> int:
        return self.n_obs + self.n_last + self.spec.n_agents * self.agent_id

    @property
    def for_network(self) -> EnvSpec:
        return replace(self.spec, input_size=self.size)

    @cached_property
    def _blank_NX(self) -> Floats:
        """What follows each agent's observation when it has no last action."""
        return np.eye(self.spec.n_agents, self.size - self.n_obs, self.n_last, np.float32)

    def rows(self, obs_RNO: Floats, last_action_RN: Array | None = None, out: Floats | None = None) -> Floats:
        """`[R * N, size]`. Ids and choices are one-hot, and a last choice of -1 is none."""
        n_rows, n_agents, n_obs = obs_RNO.shape
        input_BI = np.empty((n_rows * n_agents, self.size), np.float32) if out is None else out
        input_RNI = input_BI.reshape(n_rows, n_agents, -1)
        input_RNI[..., :n_obs] = obs_RNO
        input_RNI[..., n_obs:] = self._blank_NX
        if self.last_action:
            assert last_action_RN is not None
            if self.spec.discrete:
                last_B = last_action_RN.ravel()
                input_BI[np.arange(len(input_BI)), n_obs + np.maximum(last_B, 0)] = last_B >= 0
            else:
                input_RNI[..., n_obs : n_obs + self.n_last] = last_action_RN
        return input_BI
