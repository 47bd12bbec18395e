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

    @classmethod
    def of_groups(cls, spec: EnvSpec, last_action: bool, agent_id: bool) -> "Inputs":
        """A lone agent needs no id, and agents that do not share weights always do."""
        return cls(spec, last_action, spec.n_agents > 1 and (agent_id or len(spec.groups) > 1))

    @cached_property
    def n_obs(self) -> int:
        return self.spec.obs_shape[0]

    @cached_property
    def n_last(self) -> int:
        return self.spec.n_actions * self.last_action

    @cached_property
    def size(self) -> int:
        return self.n_obs + self.n_last + self.spec.n_agents * self.agent_id

    @property
    def for_network(self) -> EnvSpec:
        return replace(self.spec, input_size=self.size, last_action_size=self.n_last)

    @cached_property
    def _blank_NX(self) -> Floats:
        """What follows each agent's observation when it has no last action."""
        return np.eye(self.spec.n_agents, self.size - self.n_obs, self.n_last, np.float32)

    def rows(self, obs_RNO: Floats, last_action_RN: Array | None = None) -> Floats:
        """`[R * N, size]`. Ids and choices are one-hot, and a last choice of -1 is none."""
        from parl_apps.nets.agent_rows import fill_rows  # loads Numba
        from parl_apps.nets.workspace import empty

        n_rows, n_agents, n_obs = obs_RNO.shape
        input_BI = empty(n_rows * n_agents, self.size)
        is_choice = self.last_action and self.spec.discrete
        choice_B = np.asarray(last_action_RN if is_choice else (), np.int64).ravel()
        fill_rows(obs_RNO, self._blank_NX, choice_B, self.n_last, input_BI)
        if self.last_action and not is_choice:
            input_BI.reshape(n_rows, n_agents, -1)[..., n_obs : n_obs + self.n_last] = last_action_RN
        return input_BI
