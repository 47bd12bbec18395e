"""QMIX's agent network, mixer and loss, forward and backward."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets.flat_weights import FlatWeights
from parl_apps.nets.fused.entity_agent import FusedEntityAgent
from parl_apps.nets.fused.mixer import FusedMixer
from parl_apps.nets.fused.recurrent_agent import FusedRecurrentAgent
from parl_apps.nets.returns import best_actions, lambda_returns
from parl_apps.nets.threads import side_by_side
from parl_apps.nets.trainable import Trainable
from parl_apps.nets.units import EntityColumns
from parl_apps.nets.workspace import zeros
from parl_apps.replay.episodes import EpisodeBatch

MIRRORS = "a6ecca92"
"""The checksum of the task's source that this was written from: see `tasks.fusion.obstacle`."""


def _agent(
    weights: Mapping[str, Floats], grads: Mapping[str, Floats] | None, entities: EntityColumns | None
) -> Any:
    return FusedEntityAgent(entities, weights, grads) if entities else FusedRecurrentAgent(weights, grads)


def one_step(
    weights: Mapping[str, Floats], entities: EntityColumns | None = None
) -> Callable[[Floats, Floats], tuple[Floats, Floats]]:
    def dense(name: str, x: Floats) -> Floats:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def without_memory(input_BI: Floats, _: Floats) -> tuple[Floats, Floats]:
        hidden_BH = np.maximum(dense("rnn", np.maximum(dense("fc1", input_BI), 0)), 0)
        return dense("fc2", hidden_BH), hidden_BH

    if "rnn.weight" in weights:
        return without_memory
    agent = _agent({f"agent.{name}": array for name, array in weights.items()}, None, entities)
    return lambda input_BI, hidden_BH: agent.forward(
        agent.read(input_BI), np.array([0, len(input_BI)]), hidden_BH
    )


class _Team:
    """Call `unroll`, `mix` and, given gradients to fill, `backward`, in that order."""

    def __init__(
        self,
        weights: FlatWeights,
        mixer: str,
        entities: EntityColumns | None,
        grads: dict[str, Floats] | None = None,
    ) -> None:
        self.agent = _agent(weights.named, grads, entities)
        self._mixer = FusedMixer(weights.named, grads) if mixer == "qmix" else None
        self._sums = mixer == "vdn"

    def unroll(self, batch: EpisodeBatch, seen: Any) -> Floats:
        first_row_T = batch.first_row_T * batch.action_RN.shape[1]
        self._q_BA, _ = self.agent.forward(seen, first_row_T, zeros(first_row_T[1], self.agent.size))
        if self._mixer:
            self._mixer.read_state(batch.state_RS)
        return self._q_BA

    def mix(self, action_RN: Array) -> Floats:
        self._action_RN = action_RN
        first_RN = np.arange(0, self._q_BA.size, self._q_BA.shape[1]).reshape(action_RN.shape)
        q_RN = self._q_BA.take(first_RN + action_RN)
        if self._mixer:
            return self._mixer.forward(q_RN)
        return q_RN.sum(axis=1, keepdims=True) if self._sums else q_RN

    def backward(self, gradient_RV: Floats) -> None:
        gradient_RN = np.empty(self._action_RN.shape, np.float32)
        gradient_RN[:] = self._mixer.backward(gradient_RV) if self._mixer else gradient_RV
        self.agent.backward(self._action_RN.ravel(), gradient_RN.ravel())


class FusedQMIX:
    def __init__(
        self,
        network: Trainable,
        entities: EntityColumns | None = None,
        *,
        mixer: str,
        double_q: bool,
        gamma: float,
        td_lambda: float,
    ) -> None:
        assert network.target is not None
        self.fills = {"gradient": network}
        self._online = _Team(network.online, mixer, entities, network.optimizer.grads)
        self._target = _Team(network.target, mixer, entities)
        self._double_q, self._gamma, self._td_lambda = double_q, gamma, td_lambda

    def gradient(self, batch: EpisodeBatch, input_BI: Floats) -> dict[str, float]:
        teams, work = (self._online, self._target), len(input_BI) * self._online.agent.work_per_row
        seen = self._online.agent.read(input_BI)
        q_BA, target_q_BA = side_by_side(lambda team: team.unroll(batch, seen), teams, work)
        greedy_RN = best_actions(q_BA if self._double_q else target_q_BA, batch.mask_RNA)
        value_RV = self._target.mix(greedy_RN)
        return_RV = lambda_returns(
            batch.reward_R, value_RV, batch.previous_R, batch.acted_R, self._gamma, self._td_lambda
        )
        error_RV = (self._online.mix(batch.action_RN) - return_RV) * batch.acted_R[:, None]
        count = batch.n_transitions * error_RV.shape[1]
        self._online.backward(error_RV * (2 / count))
        return {
            "train_loss": float(np.square(error_RV).sum()) / count,
            "train_td_error": float(np.abs(error_RV).sum()) / count,
        }
