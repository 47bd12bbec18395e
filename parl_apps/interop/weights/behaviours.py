"""Playing imported networks that no stock task has."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats, Snapshot, Step, network_input
from parl_apps.interop.weights.contract import Chain
from parl_apps.nets.bounded import ActionBounds
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.contract import Behaviour, Extras


class ChainModel(parl.Model):
    def __init__(self, chain: Chain, weights: Snapshot) -> None:
        super().__init__()
        self._chain, self._activation = chain, getattr(paddle.nn.functional, chain.activation)
        self.convs, self.layers = paddle.nn.LayerList(), paddle.nn.LayerList()
        for index, each in enumerate(chain.convolutions):
            filters, channels, kernel, _ = weights[f"convs.{index}.weight"].shape
            self.convs.append(paddle.nn.Conv2D(channels, filters, kernel, each.stride, each.padding))
        for index in range(len(weights) // 2 - len(self.convs)):
            self.layers.append(paddle.nn.Linear(*weights[f"layers.{index}.weight"].shape))

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        for conv, each in zip(self.convs, self._chain.convolutions, strict=True):
            x = self._activation(conv(x))
            x = paddle.nn.functional.max_pool2d(x, 2) if each.pooled else x
        *hidden, last = self.layers
        x = x.flatten(1)
        for layer in hidden:
            x = self._activation(layer(x))
        return last(x)


class ChainBehaviour(Behaviour):
    def __init__(self, chain: Chain, weights: Snapshot, spec: EnvSpec) -> None:
        self.model = ChainModel(chain, weights)
        self._bounds = None if spec.discrete else ActionBounds(spec)

    def scores(self, obs_ENO: paddle.Tensor, step: Step, memory_ENM: Floats) -> paddle.Tensor:
        output_ENA = self.model(obs_ENO.flatten(0, 1)).reshape([*obs_ENO.shape[:2], -1])
        return paddle.tanh(output_ENA) if self._bounds else output_ENA

    def act(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float | None
    ) -> tuple[Array, Floats, Extras]:
        with paddle.no_grad():
            obs_ENO = paddle.to_tensor(network_input(step.obs_ENO), "float32")
            score_ENA = self.scores(obs_ENO, step, memory_ENM).numpy()
        if self._bounds:
            return self._bounds.from_unit(score_ENA), memory_ENM, {}
        return np.where(step.mask_ENA, score_ENA, -np.inf).argmax(-1), memory_ENM, {}


class OneEach(Behaviour):
    """A team that shares no weights. Each member was built for a game of one agent."""

    def __init__(self, members: Sequence[Behaviour]) -> None:
        self._members, self.memory_size = members, members[0].memory_size
        self.model = paddle.nn.LayerList([member.model for member in members])

    def _views(self, step: Step, memory_ENM: Floats) -> Iterator[tuple[Behaviour, slice, Step, Floats]]:
        for agent, member in enumerate(self._members):
            row = slice(agent, agent + 1)
            own = replace(step, obs_ENO=step.obs_ENO[:, row].copy(), mask_ENA=step.mask_ENA[:, row].copy())
            yield member, row, own, memory_ENM[:, row].copy()

    def scores(self, obs_ENO: paddle.Tensor, step: Step, memory_ENM: Floats) -> paddle.Tensor:
        views = self._views(step, memory_ENM)
        return paddle.concat(
            [member.scores(obs_ENO[:, row], own, memory) for member, row, own, memory in views], 1
        )

    def act(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float | None
    ) -> tuple[Array, Floats, Extras]:
        views = self._views(step, memory_ENM)
        actions, memories, _ = zip(
            *(member.act(own, memory, rng, exploration) for member, _, own, memory in views), strict=True
        )
        return np.concatenate(actions, axis=1), np.concatenate(memories, axis=1), {}
