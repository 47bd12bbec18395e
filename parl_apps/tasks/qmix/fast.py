"""The standard model's forward and backward pass on the CPU, written by hand. It mirrors `PlainPass`."""

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets.flat_weights import FlatWeights
from parl_apps.nets.fused.mixer import FastMixer
from parl_apps.nets.fused.recurrent_agent import FastAgent
from parl_apps.nets.optimizer import Optimizer
from parl_apps.tasks.qmix.model import Mixer, QMIXModel, SumMixer


class FastPass:
    """What it returns is valid until its next call."""

    def __init__(self, model: QMIXModel, weights: FlatWeights, optimizer: Optimizer | None = None) -> None:
        grads = optimizer.grads if optimizer else None
        self._agent = FastAgent(weights.named, grads)
        self._mixer = FastMixer(weights.named, grads) if isinstance(model.mixer, Mixer) else None
        self._sums = isinstance(model.mixer, SumMixer)

    def step(self, input_BI: Floats, hidden_BH: Floats) -> tuple[Floats, Floats]:
        return self._agent.forward(input_BI, np.array([0, len(input_BI)]), hidden_BH)

    def unroll(self, input_BI: Floats, first_row_T: Array) -> Floats:
        self._q_BA, _ = self._agent.forward(input_BI, first_row_T, 0.0)
        return self._q_BA

    def mix(self, action_RN: Array, state_RS: Floats) -> Floats:
        self._action_RN = action_RN
        first_RN = np.arange(0, self._q_BA.size, self._q_BA.shape[1]).reshape(action_RN.shape)
        q_RN = self._q_BA.take(first_RN + action_RN)
        if self._mixer:
            return self._mixer.forward(q_RN, state_RS)
        return q_RN.sum(axis=1, keepdims=True) if self._sums else q_RN

    def backward(self, gradient_RV: Floats) -> None:
        gradient_RN = np.empty(self._action_RN.shape, np.float32)
        gradient_RN[:] = self._mixer.backward(gradient_RV) if self._mixer else gradient_RV
        self._agent.backward(self._action_RN.ravel(), gradient_RN.ravel())
