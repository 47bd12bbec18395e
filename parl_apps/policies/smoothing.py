"""A Q network under Gaussian noise, as a PARL Model, Algorithm and Agent. `M` counts noise samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats, Step, network_input
from parl_apps.errors import RunError
from parl_apps.interop.weights.behaviours import ChainModel
from parl_apps.interop.weights.contract import Chain, Convolution
from parl_apps.nets import tensors
from parl_apps.nets.many_copies import Layer, Rows
from parl_apps.nets.threads import side_by_side
from parl_apps.runtime.backend import paddle, parl
from parl_apps.runtime.watchdog import tick
from parl_apps.tasks.base.contract import Behaviour
from parl_apps.tasks.dqn.model import NATURE_CONVOLUTIONS, QNetwork

MAX_KEPT_BYTES = 768 * 1024 * 1024
"""Noise beyond this, in one process, is drawn again from its seed at each use."""
ROUNDING_FACTOR = 32
"""What is allowed for the fast path's rounding, as a multiple of the largest error that its audit finds."""
_AUDITED_COPIES = 8
_AUDIT_SEED = (0,)


@dataclass(frozen=True)
class Bank:
    """Noise that any process can draw, chunk by chunk, so that how it is shared out changes nothing."""

    seed: tuple[int, ...]
    sigma: float
    samples: int
    obs_shape: tuple[int, ...]

    @property
    def _chunk_size(self) -> int:
        return 1000 if len(self.obs_shape) == 1 else 64

    @property
    def chunks(self) -> range:
        return range(-(-self.samples // self._chunk_size))

    def draw(self, chunk: int) -> Floats:
        rows = min(self._chunk_size, self.samples - chunk * self._chunk_size)
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(chunk,)))
        if len(self.obs_shape) == 1:
            noise_MO = rng.standard_normal((rows, *self.obs_shape), np.float32)
        else:  # A pixel's copies lie side by side in memory, as `Rows` keeps them.
            noise_MO = np.moveaxis(rng.standard_normal((*self.obs_shape, rows), np.float32), -1, 0)
        noise_MO *= np.float32(self.sigma)
        return noise_MO


def _plain_layers(network: parl.Model, obs_shape: tuple[int, ...]) -> list[Layer]:
    """Of a stock or imported CNN that has nothing but ReLU between its layers; otherwise none."""
    if type(network) is QNetwork:
        steps, dense = [Convolution(stride) for _, _, stride in NATURE_CONVOLUTIONS], network.layers.stack
    elif type(network) is ChainModel and network.chain == Chain("relu", network.chain.convolutions):
        steps, dense = list(network.chain.convolutions), network.layers
    else:
        return []
    if not network.convs or any(step.pooled for step in steps):
        return []
    layers, shape = [], obs_shape
    for conv, step in zip(network.convs, steps, strict=True):
        weights = conv.weight.numpy(), conv.bias.numpy()
        layers.append(Layer.convolution(*weights, shape, step.stride, step.padding))
        shape = layers[-1].out_shape
    return layers + [Layer.dense(layer.weight.numpy(), layer.bias.numpy()) for layer in dense]


class SmoothedModel(parl.Model):
    """A CNN's first layer is affine, so noise goes through it once and then serves every observation.

    Only `head` uses Paddle, so the rest may run on any thread.
    """

    def __init__(self, network: parl.Model, layers: list[Layer]) -> None:
        super().__init__()
        self.network, self._layers = network, layers

    def push(self, noise_MO: Floats) -> Rows:
        return self._layers[0].of_plain(Rows.of(noise_MO))

    def first_layer(self, obs_O: Floats) -> Floats:
        return self._layers[0].of_one(obs_O)

    def forward(self, first_layer_I: Floats, pushed: Rows) -> Floats:
        """The last layer's outputs, a row for each noisy copy."""
        rows, shift_I = pushed, first_layer_I
        for layer in self._layers[1:]:
            rows, shift_I = layer.of_rectified(rows, shift_I), layer.bias_I
        return rows.value_IM.T + shift_I

    def head(self, output_MF: Floats) -> Floats:
        if not getattr(self.network, "dueling", False):
            return output_MF
        with paddle.no_grad():
            return self.network.head(paddle.to_tensor(np.ascontiguousarray(output_MF))).numpy()


class Smoothing(parl.Algorithm):
    """On the CPU, a plain CNN goes through `SmoothedModel`. All else takes the Behaviour's own pass: a
    vector's noise gains nothing by being pushed through, and another model may not start with such a layer.
    """

    def __init__(self, behaviour: Behaviour, spec: EnvSpec) -> None:
        on_the_cpu = all(map(tensors.on_host, behaviour.model.parameters()))
        layers = _plain_layers(behaviour.model, spec.obs_shape) if spec.pixels and on_the_cpu else []
        self.model = SmoothedModel(behaviour.model, layers)
        self._q_values = partial(behaviour.scores_alone, spec=spec)
        self._pushes = bool(layers) and self._agrees(spec)
        self._sigma, self._seen = 0.0, b""
        self._kept: dict[tuple[Bank, int, bool], Any] = {}
        self._kept_bytes = 0

    def _agrees(self, spec: EnvSpec) -> bool:
        """`SmoothedModel` repeats the network's `forward`, which a user may have edited."""
        model, obs_MO = self.model, np.random.default_rng(0).random((3, *spec.obs_shape), np.float32)
        pushed_MA = model.head(model.forward(model.first_layer(obs_MO[0]), model.push(obs_MO)))
        plain_MA = self._q_values(obs_MO[0] + obs_MO)
        return bool(np.linalg.norm(pushed_MA - plain_MA) <= 1e-3 * np.linalg.norm(plain_MA) + 1e-6)

    def sample(self, obs_O: Array, bank: Bank, chunks: Sequence[int]) -> tuple[list[Floats], float]:
        """Each chunk's Q values, `[M, A]`, and how far one may lie from the network's own."""
        if bank.sigma != self._sigma:
            self._sigma, self._seen, self._kept, self._kept_bytes = bank.sigma, b"", {}, 0
        if not self._pushes:
            obs_O = network_input(obs_O)
            return [self._q_values(obs_O + self._noise(bank, chunk)) for chunk in chunks], 0.0
        if (seen := obs_O.tobytes()) != self._seen:
            self._first_layer_I = self.model.first_layer(network_input(obs_O))
            self._rounding, self._seen = self._audited(obs_O, bank), seen
        outputs = side_by_side(
            lambda chunk: self.model.forward(self._first_layer_I, self._noise(bank, chunk, pushed=True)),
            chunks,
        )
        return [self.model.head(output_MF) for output_MF in outputs], self._rounding

    def _audited(self, obs_O: Array, bank: Bank) -> float:
        """The fast path rounds the observation and the noise apart, so it is no function of their sum alone.

        The network's own pass is, and so is the one that is certified.
        """
        audit = replace(bank, seed=_AUDIT_SEED, samples=_AUDITED_COPIES)
        fast_MA = self.model.head(self.model.forward(self._first_layer_I, self._noise(audit, 0, pushed=True)))
        plain_MA = self._q_values(network_input(obs_O) + self._noise(audit, 0))
        last_place = np.spacing(np.abs(plain_MA).max())
        return ROUNDING_FACTOR * float(max(np.abs(fast_MA - plain_MA).max(), last_place))

    def _noise(self, bank: Bank, chunk: int, *, pushed: bool = False) -> Any:
        tick()
        noise: Any = self._kept.get((bank, chunk, pushed))
        if noise is None:
            noise = self.model.push(bank.draw(chunk)) if pushed else np.ascontiguousarray(bank.draw(chunk))
            if self._kept_bytes < MAX_KEPT_BYTES:
                self._kept[bank, chunk, pushed] = noise
                self._kept_bytes += (noise.value_IM if pushed else noise).nbytes
        return noise


class SmoothedAgent(parl.Agent):
    """Takes the action with the best mean score over its bank. It is also a `Policy`.

    A score is a Q value clipped to `q_range` and scaled to [0, 1]; with no range, 1 for the best action and 0
    for the others. `spread` does the work of `Smoothing.sample` on actors.
    """

    memory_size = 0

    def __init__(
        self,
        algorithm: Smoothing,
        bank: Bank,
        q_range: tuple[float, float] | None,
        spread: Callable[[Array, Bank, range], tuple[list[Floats], float]] | None = None,
    ) -> None:
        super().__init__(algorithm)
        self.bank, self.q_range, self._spread = bank, q_range, spread or algorithm.sample
        self._seen = self._clipped = 0

    @property
    def clipped_share(self) -> float | None:
        return self._clipped / self._seen if self._seen else None

    def sample(self, obs_O: Array, chunks: range | None = None) -> tuple[Array, Array]:
        """The least and the most that each score can be, `[M, A]`: one array, unless rounding parts them."""
        q_values, rounding = self._spread(obs_O, self.bank, chunks or self.bank.chunks)
        q_MA = np.concatenate(q_values, dtype=np.float64)
        if not (np.isfinite(q_MA).all() and np.isfinite(rounding)):
            raise RunError("the network's Q values are not finite, so nothing can be certified")
        if self.q_range:
            self._seen += q_MA.size
            self._clipped += int(np.count_nonzero(q_MA.clip(*self.q_range) != q_MA))
        least_MA = self._scores(q_MA, -rounding)
        return least_MA, self._scores(q_MA, rounding) if rounding else least_MA

    def _scores(self, q_MA: Array, favour: float) -> Array:
        """Each action's score if its own Q value were higher by `favour`, and all others lower."""
        if self.q_range:
            low, high = self.q_range
            return ((q_MA + favour).clip(low, high) - low) / (high - low)
        best_MA = np.eye(q_MA.shape[1], dtype=bool)[q_MA.argmax(axis=1)]
        if not favour:
            return best_MA.astype(np.float64)
        second_M, first_M = np.sort(q_MA, axis=1)[:, -2:].T
        rival_MA = np.where(best_MA, second_M[:, None], first_M[:, None])
        return (q_MA + 2 * favour > rival_MA).astype(np.float64)

    def mean_scores(self, obs_O: Array) -> Array:
        return self.sample(obs_O)[0].mean(axis=0)

    def predict(self, obs_O: Array) -> int:
        return int(self.mean_scores(obs_O).argmax())

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        actions = [
            [0 if done else self.predict(obs_NO[0])]
            for obs_NO, done in zip(step.obs_ENO, step.done_E, strict=True)
        ]
        return np.array(actions), memory_ENM
