"""Many small networks on one input, as in QPLEX. `K` counts these heads."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from parl_apps.nets import heads_kernels
from parl_apps.nets.autograd import call, is_bare, suits_kernels
from parl_apps.nets.dense import MLP, bare_parameters
from parl_apps.runtime.backend import paddle


class Heads(paddle.nn.Layer):
    """An `MLP` of these sizes for each head. Their outputs lie side by side."""

    def __init__(self, n_heads: int, sizes: Sequence[int], rng: np.random.Generator | None = None) -> None:
        super().__init__()
        self.heads = paddle.nn.LayerList([MLP(sizes, rng=rng) for _ in range(n_heads)])

    def forward(self, input_RI: paddle.Tensor) -> paddle.Tensor:
        if parameters := self._of_one_block(input_RI):
            return call(partial(heads_kernels.through_heads, len(self.heads)), input_RI, *parameters)[0]
        return paddle.concat([head(input_RI) for head in self.heads], axis=-1)

    def _of_one_block(self, input_RI: paddle.Tensor) -> list[paddle.Tensor] | None:
        """Head by head. The block needs heads of one shape, and has no gradient by its input."""
        networks = []
        for head in self.heads:
            if not (is_bare(head, MLP) and (found := bare_parameters(head.stack, len(head.stack) - 1))):
                return None
            networks.append(found)
        first, *others = ([tuple(weight.shape) for weight in network[::2]] for network in networks)
        is_even = len({width for _, width in first[:-1]}) == 1 and all(other == first for other in others)
        fits = suits_kernels(input_RI, networks[0][0]) and list(input_RI.shape[1:]) == [first[0][0]]
        if is_even and fits and input_RI.stop_gradient:
            return [parameter for network in networks for parameter in network]
        return None


def gated_sum(key_RK: paddle.Tensor, first_RX: paddle.Tensor, second_RX: paddle.Tensor) -> paddle.Tensor:
    """`[R, N]`: over the heads, each key times the sigmoids of two logits. `X` is `K` runs of `N` logits."""
    n_rows, n_heads = key_RK.shape
    if first_RX.shape != second_RX.shape or len(first_RX) != n_rows or first_RX.shape[1] % n_heads:
        raise ValueError(
            f"logits of {first_RX.shape} and {second_RX.shape} do not fit keys of {key_RK.shape}"
        )
    if suits_kernels(key_RK, first_RX, second_RX):
        return call(heads_kernels.gated_sum, key_RK, first_RX, second_RX)[0]
    gate_RX = paddle.nn.functional.sigmoid(first_RX) * paddle.nn.functional.sigmoid(second_RX)
    return paddle.bmm(key_RK.unsqueeze(1), gate_RX.reshape([n_rows, n_heads, -1])).squeeze(1)
