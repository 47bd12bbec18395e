"""QMIX's mixer. `K` counts its hidden units."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from parl_apps.nets import mixer_kernels
from parl_apps.nets.autograd import call, is_bare, suits_kernels
from parl_apps.nets.dense import MLP, bare_parameters
from parl_apps.runtime.backend import paddle, parl


class HyperMixer(parl.Model):
    """The team's value. The state sets its weights, which are never negative, so it rises with each agent's
    value and the agents' own best actions are together the team's best."""

    def __init__(
        self,
        n_agents: int,
        state_size: int,
        width: int = 32,
        hyper_sizes: Sequence[int] = (64,),
        rng: np.random.Generator | None = None,
    ) -> None:
        """`hyper_sizes` are the hidden widths of the two hypernetworks that make weights."""
        super().__init__()
        self.hyper_w_1 = MLP((state_size, *hyper_sizes, n_agents * width), rng=rng)
        self.hyper_b_1 = MLP((state_size, width), rng=rng)
        self.hyper_w_2 = MLP((state_size, *hyper_sizes, width), rng=rng)
        self.hyper_b_2 = MLP((state_size, width, 1), rng=rng)

    def forward(self, q_RN: paddle.Tensor, state_RS: paddle.Tensor) -> paddle.Tensor:
        if networks := self._of_one_block(q_RN, state_RS):
            kernel = partial(mixer_kernels.mix, [len(parameters) for parameters in networks])
            return call(kernel, q_RN, state_RS, *(p for parameters in networks for p in parameters))[0]
        w1_RNK = self.hyper_w_1(state_RS).abs().reshape([*q_RN.shape, -1])
        mixed_RK = paddle.bmm(q_RN.unsqueeze(1), w1_RNK).squeeze(1)
        hidden_RK = paddle.nn.functional.elu(mixed_RK + self.hyper_b_1(state_RS))
        return (hidden_RK * self.hyper_w_2(state_RS).abs()).sum(1, keepdim=True) + self.hyper_b_2(state_RS)

    def _of_one_block(self, q_RN: paddle.Tensor, state_RS: paddle.Tensor) -> list[list[paddle.Tensor]] | None:
        """Each hypernetwork's parameters, or None where the kernel, which checks no index, cannot serve."""
        networks = []
        for mlp in (self.hyper_w_1, self.hyper_b_1, self.hyper_w_2, self.hyper_b_2):
            if not (is_bare(mlp, MLP) and (parameters := bare_parameters(mlp.stack, len(mlp.stack) - 1))):
                return None
            networks.append(parameters)
        if not (suits_kernels(q_RN, state_RS, networks[0][0]) and q_RN.ndim == 2):
            return None
        (n_rows, n_agents), widths = q_RN.shape, [parameters[-1].shape[0] for parameters in networks]
        fits = widths == [n_agents * widths[1], widths[1], widths[1], 1] and max(map(len, networks)) <= 4
        return networks if fits and state_RS.shape == [n_rows, networks[0][0].shape[0]] else None
