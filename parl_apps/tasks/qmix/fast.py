"""The standard model's forward and backward pass on the CPU, written by hand. It mirrors `PlainPass`."""

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.tasks.flat import FlatWeights
from parl_apps.tasks.optimizer import Optimizer
from parl_apps.tasks.qmix.fast_agent import FastAgent
from parl_apps.tasks.qmix.fast_mixer import FastMixer


class FastPass:
    """What it returns is valid until its next call."""

    def __init__(self, weights: FlatWeights, optimizer: Optimizer | None = None) -> None:
        grads = optimizer.grads if optimizer else None
        self._agent, self._mixer = FastAgent(weights.named, grads), FastMixer(weights.named, grads)

    def step(self, input_BI: Floats, hidden_BH: Floats) -> tuple[Floats, Floats]:
        return self._agent.forward(input_BI, np.array([0, len(input_BI)]), hidden_BH)

    def unroll(self, input_BI: Floats, first_row_T: Array) -> Floats:
        self._q_BA, _ = self._agent.forward(input_BI, first_row_T, 0.0)
        return self._q_BA

    def mix(self, action_RN: Array, state_RS: Floats) -> Floats:
        self._action_B = action_RN.ravel()
        q_B = self._q_BA.take(np.arange(0, self._q_BA.size, self._q_BA.shape[1]) + self._action_B)
        return self._mixer.forward(q_B.reshape(action_RN.shape), state_RS)

    def backward(self, gradient_R: Floats) -> None:
        self._agent.backward(self._action_B, self._mixer.backward(gradient_R).ravel())
