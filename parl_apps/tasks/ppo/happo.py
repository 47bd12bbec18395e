"""HAPPO (Kuba et al., 2022): PPO, one agent after another."""

from dataclasses import replace

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.tasks.ppo.agent import PPOAgent, Round, Turn, Updates


class HAPPOAgent(PPOAgent):
    """Each agent's advantages are multiplied by how much likelier its teammates' turns made their actions."""

    def _updates(self, played: Round, rng: np.random.Generator) -> Updates:
        settings, spec = self.settings, self.spec
        side_N = spec.side_N or ("",) * spec.n_agents
        factors = {side: np.ones(played.trajectory.closing_TE.size, np.float32) for side in side_N}
        group_of = {n: group for group, members in enumerate(self.model.actor.groups) for n in members}
        for n in rng.permutation(spec.n_agents).tolist():
            turn, factor_R = self._turn(group_of[n], (n,), played), factors[side_N[n]]
            if not len(turn.sequences):
                continue
            # Not the log-probabilities that it acted with: shared weights have moved in the earlier turns.
            before_R = self._log_probs(turn)
            advantage_RN = turn.arrays["advantage_B"] * factor_R[:, None]
            turn = replace(turn, arrays=turn.arrays | {"advantage_B": advantage_RN})
            for _ in range(settings.epochs):
                yield from ((self.alg.learn, batch) for batch in turn.minibatches(settings.minibatches, rng))
            factor_R *= np.exp(self._log_probs(turn) - before_R)
        for _ in range(settings.epochs):
            for batch in played.judged.minibatches(settings.minibatches, rng):
                yield self.alg.learn_values, batch

    def _log_probs(self, turn: Turn) -> Floats:
        """Of the agent's action in each row of the round, and 0 where it had no choice."""
        packed, wanted_RN = turn.sequences.packed(), turn.arrays["share_B"]
        log_prob_RN = np.zeros(wanted_RN.shape, np.float32)
        log_prob_RN[packed.row_R] = self.alg.log_probs(turn.batch(packed)).reshape(-1, wanted_RN.shape[1])
        return np.where(wanted_RN, log_prob_RN, 0).sum(axis=1)
