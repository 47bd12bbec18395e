"""The stock network of PPO's actors and critics. `I` counts its inputs, `H` its memory."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array
from parl_apps.nets.dense import MLP, Linear
from parl_apps.nets.gru import GRU
from parl_apps.nets.layer_norm import LayerNorm
from parl_apps.nets.weights import make_orthogonal
from parl_apps.runtime.backend import paddle, parl

nn = paddle.nn


class Network(parl.Model):
    """ReLU layers, a GRU if `hidden_size` is above 0, and a linear head."""

    def __init__(
        self,
        sizes: Sequence[int],
        *,
        recurrent: bool,
        layer_norm: bool,
        gain: float,
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        *trunk, n_outputs = sizes
        self.hidden_size = trunk[-1] * recurrent
        if layer_norm:
            # A lone number has no spread, and normalising would erase it.
            layers = [LayerNorm(trunk[0])] if trunk[0] > 2 else []
            for n_inputs, width in pairwise(trunk):
                layers += [Linear(n_inputs, width, relu=True), LayerNorm(width)]
            self.trunk = nn.Sequential(*layers)
        else:
            self.trunk = MLP(trunk, relu=True)
        self.rnn = GRU(trunk[-1], trunk[-1]) if recurrent else None
        self.norm = LayerNorm(trunk[-1]) if recurrent and layer_norm else None
        self.head = Linear(trunk[-1], n_outputs)
        for layer, layer_gain in ((self.trunk, 2**0.5), (self.rnn, 1.0), (self.head, gain)):
            if layer is not None:
                make_orthogonal(layer, layer_gain, rng)

    def forward(
        self, input_BI: paddle.Tensor, hidden_BH: paddle.Tensor, first_row_T: Array | None = None
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        features, finish = self.halves(input_BI)
        features = self.recur(features, hidden_BH, first_row_T)
        return finish(features), hidden_BH if self.rnn is None else features

    def halves(self, input_BI: paddle.Tensor) -> tuple[paddle.Tensor, Any]:
        return self.trunk(input_BI), self._finish

    def recur(self, x_BH: paddle.Tensor, hidden_BH: Any, first_row_T: Array | None) -> paddle.Tensor:
        return x_BH if self.rnn is None else self.rnn(x_BH, hidden_BH, first_row_T)

    def _finish(self, x_BH: paddle.Tensor) -> paddle.Tensor:
        return self.head(x_BH if self.norm is None else self.norm(x_BH))
