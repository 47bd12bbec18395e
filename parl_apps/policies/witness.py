"""What a policy saw when it acted, and the scores behind its action."""

from dataclasses import replace

import numpy as np

from parl_apps.envs.contract import Array, Floats, Policy, Step, network_input
from parl_apps.rollout.episodes import NoisyPolicy, having_taken
from parl_apps.tasks.base.contract import Behaviour, Greedy, has_scores


class Witness:
    """Stands right before a policy, behind any noise or attack, and keeps what it was last given."""

    step: Step
    memory_ENM: Floats
    action_EN: Array | None = None

    def __init__(self, policy: Policy) -> None:
        self.policy, self.memory_size = policy, policy.memory_size

    @classmethod
    def inside(cls, policy: Policy) -> tuple[Policy, "Witness"]:
        """A policy that plays as the given one does, and its witness."""
        if isinstance(policy, NoisyPolicy):
            inner, witness = cls.inside(policy.policy)
            return replace(policy, policy=inner), witness
        witness = cls(policy)
        return witness, witness

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        self.step, self.memory_ENM = step.of_slots(), memory_ENM.copy()
        action_EN, memory_ENM = self.policy.act(step, memory_ENM, rng)
        self.action_EN = action_EN.copy()
        return action_EN, memory_ENM

    def having_taken(self, action_EN: Array, memory_ENM: Floats) -> Floats:
        return having_taken(self.policy, action_EN, memory_ENM)

    @property
    def behaviour(self) -> Behaviour | None:
        return self.policy.behaviour if isinstance(self.policy, Greedy) else None

    def given(self, slot: int) -> tuple[Step, Floats]:
        """That slot's step and memory, as a batch of one."""
        return self.step.of_slots(slice(slot, slot + 1)), self.memory_ENM[slot : slot + 1].copy()

    def scores(self, slot: int) -> Floats | None:
        """`[N, A]`, of unavailable actions too; None for a policy that has none."""
        score_ENA = self._scores(*self.given(slot))
        return None if score_ENA is None else score_ENA[0]

    def all_scores(self) -> Floats | None:
        """Every slot's, in one pass."""
        return self._scores(self.step, self.memory_ENM)

    def _scores(self, step: Step, memory_ENM: Floats) -> Floats | None:
        if hasattr(self.policy, "mean_scores"):  # a smoothed agent
            return np.array([[self.policy.mean_scores(obs_NO[0])] for obs_NO in step.obs_ENO], np.float32)
        if self.behaviour is None or not has_scores(self.behaviour):
            return None
        from parl_apps.runtime.backend import paddle  # not at start-up

        with paddle.no_grad():
            obs_ENO = paddle.to_tensor(network_input(step.obs_ENO))
            return self.behaviour.scores(obs_ENO, step, memory_ENM).numpy()
