"""Playing imported networks that no stock task has."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats, Snapshot, Step, network_input
from parl_apps.interop.weights.contract import Chain, Part
from parl_apps.nets.bounded import ActionBounds
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.contract import Behaviour, Extras


def _under(prefix: str, weights: Snapshot) -> Snapshot:
    return {key.removeprefix(prefix): array for key, array in weights.items() if key.startswith(prefix)}


class PartModel(parl.Model):
    def __init__(self, part: Part, weights: Snapshot) -> None:
        super().__init__()
        self._part, self.size = part, math.prod(part.shape)
        self.cnn = ChainModel(part.cnn, _under("cnn.", weights)) if part.cnn else None
        for name in ("mean", "spread") if part.limit is not None else ():
            self.register_buffer(name, paddle.to_tensor(weights[name]))

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        part = self._part
        if part.channels_last:
            x = x.reshape([-1, *part.shape[1:], part.shape[0]]).transpose([0, 3, 1, 2])
        x = x.reshape([-1, *part.shape])
        if part.limit is not None:  # In double precision, since a mean may be far larger than its spread.
            x = ((x.astype("float64") - self.mean) / self.spread).clip(-part.limit, part.limit)
        x = x.astype("float32") / part.divisor
        return x.reshape([-1, self.size]) if self.cnn is None else paddle.nn.functional.relu(self.cnn(x))


class ChainModel(parl.Model):
    def __init__(self, chain: Chain, weights: Snapshot) -> None:
        super().__init__()
        self.chain, self._activation = chain, getattr(paddle.nn.functional, chain.activation)
        self.convs, self.layers = paddle.nn.LayerList(), paddle.nn.LayerList()
        for index, each in enumerate(chain.convolutions):
            filters, channels, kernel, _ = weights[f"convs.{index}.weight"].shape
            self.convs.append(paddle.nn.Conv2D(channels, filters, kernel, each.stride, each.padding))
        self.parts = paddle.nn.LayerList(
            [PartModel(part, _under(f"parts.{index}.", weights)) for index, part in enumerate(chain.parts)]
        )
        for index in range(len(_under("layers.", weights)) // 2):
            self.layers.append(paddle.nn.Linear(*weights[f"layers.{index}.weight"].shape))

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        if self.chain.parts:
            pieces = x.flatten(1).split([part.size for part in self.parts], axis=1)
            x = paddle.concat([part(piece) for part, piece in zip(self.parts, pieces, strict=True)], axis=1)
        for conv, each in zip(self.convs, self.chain.convolutions, strict=True):
            x = self._activation(conv(x))
            x = paddle.nn.functional.max_pool2d(x, 2) if each.pooled else x
        *hidden, last = self.layers
        x = x.flatten(1)
        for layer in hidden:
            x = self._activation(layer(x))
        limit = self.chain.output_limit
        return last(x) if limit is None else last(x).clip(-limit, limit)


class ChainBehaviour(Behaviour):
    def __init__(self, chain: Chain, weights: Snapshot, spec: EnvSpec) -> None:
        self.model, self._squashes = ChainModel(chain, weights), chain.squashes
        self._bounds = None if spec.discrete else ActionBounds(spec)

    def scores(self, obs_ENO: paddle.Tensor, step: Step, memory_ENM: Floats) -> paddle.Tensor:
        output_ENA = self.model(obs_ENO.flatten(0, 1)).reshape([*obs_ENO.shape[:2], -1])
        if self._bounds is None:
            return output_ENA
        if self._squashes:
            return paddle.tanh(output_ENA)
        low_A, high_A = map(paddle.to_tensor, (self._bounds.low_A, self._bounds.high_A))
        return output_ENA.maximum(low_A).minimum(high_A)

    def act(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float | None
    ) -> tuple[Array, Floats, Extras]:
        with paddle.no_grad():
            obs_ENO = paddle.to_tensor(network_input(step.obs_ENO), "float32")
            score_ENA = self.scores(obs_ENO, step, memory_ENM).numpy()
        if self._bounds:
            return self._bounds.from_unit(score_ENA) if self._squashes else score_ENA, memory_ENM, {}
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

    def having_taken(self, action_EN: Array, memory_ENM: Floats) -> Floats:
        each = enumerate(self._members)
        return np.concatenate([one.having_taken(action_EN[:, [n]], memory_ENM[:, [n]]) for n, one in each], 1)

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
