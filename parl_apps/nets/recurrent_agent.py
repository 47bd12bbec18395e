"""The agent network of QMIX and its rivals. `I` counts its inputs."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets import recurrent_kernels
from parl_apps.nets.autograd import call, is_bare, suits_kernels
from parl_apps.nets.dense import Linear, bare_parameters
from parl_apps.nets.gru import GRU, checked_packing
from parl_apps.nets.matmul import BLOCK
from parl_apps.nets.tensors import array_view
from parl_apps.runtime.backend import paddle, parl


class RecurrentAgent(parl.Model):
    """A ReLU layer, a GRU and a linear layer, under PyMARL's names.

    On a CPU the three run as one block, a step at a time, so that each step's rows stay in cache.
    """

    def __init__(
        self, n_inputs: int, hidden_size: int, n_outputs: int, rng: np.random.Generator | None = None
    ) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        self.fc1 = Linear(n_inputs, hidden_size, relu=True, rng=rng)
        self.rnn = GRU(hidden_size, hidden_size, rng=rng)
        self.fc2 = Linear(hidden_size, n_outputs, rng=rng)

    def forward(
        self, input_BI: paddle.Tensor, hidden_BH: paddle.Tensor, first_row_T: Array | None = None
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        """Each row's outputs and next hidden state: for one step, or for whole packed episodes."""
        if parameters := self.of_one_block(input_BI, hidden_BH):
            packing = checked_packing(first_row_T, input_BI, hidden_BH, *parameters[0].shape)
            q_BA, hidden_BH = call(
                partial(recurrent_kernels.unroll, packing, None, None),
                input_BI,
                hidden_BH,
                *parameters,
                kept=[1],
            )
            return q_BA, hidden_BH
        hidden_BH = self.rnn(self.fc1(input_BI), hidden_BH, first_row_T)
        return self.fc2(hidden_BH), hidden_BH

    def step_arrays(self, input_BI: Floats, hidden_BH: Floats) -> Sequence[Floats] | None:
        """`forward` for one step of contiguous arrays, or None where the block cannot serve.

        Making tensors of one team's rows takes longer than the step.
        """
        if not (input_BI.dtype == hidden_BH.dtype == np.float32 and (parameters := self._block())):
            return None
        arrays = [array_view(x) for x in parameters]
        if input_BI.shape[1:] != arrays[0].shape[:1] or hidden_BH.shape != (len(input_BI), len(arrays[1])):
            return None
        if len(input_BI) <= BLOCK:
            return recurrent_kernels.one_step(input_BI, hidden_BH, *arrays)
        first_row_T = np.array([0, len(input_BI)])
        return recurrent_kernels.unroll(first_row_T, None, None, [input_BI, hidden_BH, *arrays], False)[0]

    def of_one_block(self, input_BI: paddle.Tensor, hidden_BH: paddle.Tensor) -> list[paddle.Tensor] | None:
        """The block's parameters, or None where it cannot serve. It has no gradient by its input."""
        return self._block() if suits_kernels(input_BI, hidden_BH) and input_BI.stop_gradient else None

    def _block(self) -> list[paddle.Tensor] | None:
        layers = self._sub_layers  # Paddle takes a microsecond to find each as an attribute.
        dense, rnn = bare_parameters([layers.get("fc1"), layers.get("fc2")], 1), layers.get("rnn")
        if not (dense and is_bare(rnn, GRU) and suits_kernels(dense[0])):
            return None
        is_even = dense[0].shape[1] == rnn.input_size == rnn.hidden_size == dense[2].shape[0]
        return [*dense, *rnn._parameters.values()] if is_even else None
