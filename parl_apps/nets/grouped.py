"""Agents that share weights only within a group, in one batch."""

from collections.abc import Sequence

import numpy as np

from parl_apps.runtime.backend import paddle


class Membership(paddle.nn.Layer):
    """Picks for each row the output of its own group's network, by the one-hot id that ends its input."""

    def __init__(self, groups: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self._n_agents = sum(map(len, groups))
        if len(groups) > 1:
            member_NG = np.array(
                [[n in group for group in groups] for n in range(self._n_agents)], np.float32
            )
            self.register_buffer("member_NG", paddle.to_tensor(member_NG))

    def forward(self, input_BI: paddle.Tensor, outputs: Sequence[paddle.Tensor]) -> paddle.Tensor:
        if len(outputs) == 1:
            return outputs[0]
        member_BG = input_BI[:, -self._n_agents :].detach() @ self.member_NG
        return paddle.add_n([output * member_BG[:, g : g + 1] for g, output in enumerate(outputs)])


class Grouped(paddle.nn.Layer):
    """A network for each group. An input ends with the agent's one-hot id, and then `n_after` more values."""

    def __init__(
        self, networks: Sequence[paddle.nn.Layer], groups: Sequence[Sequence[int]], n_after: int
    ) -> None:
        super().__init__()
        self.networks, self.membership, self._n_after = (
            paddle.nn.LayerList(networks),
            Membership(groups),
            n_after,
        )

    def forward(self, input_BI: paddle.Tensor) -> paddle.Tensor:
        keyed_BI = input_BI[:, : -self._n_after] if self._n_after else input_BI
        return self.membership(keyed_BI, [network(input_BI) for network in self.networks])
