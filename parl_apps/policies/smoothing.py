"""A Q network under Gaussian noise, as a PARL Model, Algorithm and Agent. `M` counts noise samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from parl_apps.envs.contract import Array, EnvSpec, Floats, Step, network_input
from parl_apps.errors import RunError
from parl_apps.nets import tensors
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
        return 1000 if len(self.obs_shape) == 1 else 50

    @property
    def chunks(self) -> range:
        return range(-(-self.samples // self._chunk_size))

    def draw(self, chunk: int) -> Floats:
        rows = min(self._chunk_size, self.samples - chunk * self._chunk_size)
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(chunk,)))
        return np.float32(self.sigma) * rng.standard_normal((rows, *self.obs_shape), np.float32)


def _convolve(input_MHWC: Floats, conv: paddle.nn.Conv2D, stride: int) -> Floats:
    """One matrix product for the whole chunk, where Paddle's CPU kernel makes one for each sample."""
    weight_FCHW = conv.weight.numpy()
    windows = sliding_window_view(input_MHWC, weight_FCHW.shape[2:], axis=(1, 2))[:, ::stride, ::stride]
    rows = np.moveaxis(windows, 3, -1).reshape(-1, weight_FCHW[0].size)
    output = rows @ np.moveaxis(weight_FCHW, 1, -1).reshape(len(weight_FCHW), -1).T
    output += conv.bias.numpy()
    return output.reshape(*windows.shape[:3], -1)


class SmoothedModel(parl.Model):
    """The CNN's first layer is affine, so noise goes through it once and then serves every observation.

    `HWC` are a picture's rows, columns and channels, and `F` a convolution's filters.
    """

    def __init__(self, network: parl.Model) -> None:
        super().__init__()
        self.network = network

    def first_layer(self, obs_MO: Floats) -> Floats:
        with paddle.no_grad():
            return self.network.convs[0](paddle.to_tensor(obs_MO)).numpy().transpose(0, 2, 3, 1).copy()

    def push(self, noise_MO: Floats) -> Floats:
        return self.first_layer(noise_MO) - self.network.convs[0].bias.numpy()

    def forward(self, first_layer_1HWC: Floats, pushed_MHWC: Floats) -> Floats:
        """Q values of the noisy copies, `[M, A]`."""
        hidden_MHWC = pushed_MHWC + first_layer_1HWC
        for conv, (_, _, stride) in list(zip(self.network.convs, NATURE_CONVOLUTIONS, strict=True))[1:]:
            hidden_MHWC = _convolve(np.maximum(hidden_MHWC, 0, out=hidden_MHWC), conv, stride)
        features = np.maximum(hidden_MHWC, 0).transpose(0, 3, 1, 2).copy()
        with paddle.no_grad():
            return self.network.after_convolutions(paddle.to_tensor(features)).numpy()


class Smoothing(parl.Algorithm):
    """On the CPU, the stock CNN goes through `SmoothedModel`. All else takes the Behaviour's own pass: a
    vector's noise gains nothing by being pushed through, and another model may not start with such a layer.
    """

    def __init__(self, behaviour: Behaviour, spec: EnvSpec) -> None:
        self.model = SmoothedModel(behaviour.model)
        self._q_values = partial(behaviour.scores_alone, spec=spec)
        is_stock_cnn = spec.pixels and type(behaviour.model) is QNetwork
        on_the_cpu = all(map(tensors.on_host, behaviour.model.parameters()))
        self._pushes = is_stock_cnn and on_the_cpu and self._agrees(spec)
        self._sigma = 0.0
        self._kept: dict[tuple[Bank, int], Floats] = {}
        self._kept_bytes = 0

    def _agrees(self, spec: EnvSpec) -> bool:
        """`SmoothedModel` repeats the start of `QNetwork.forward`, which a user may have edited."""
        obs_MO = np.random.default_rng(0).random((3, *spec.obs_shape), np.float32)
        pushed_MA = self.model.forward(self.model.first_layer(obs_MO[:1]), self.model.push(obs_MO))
        plain_MA = self._q_values(obs_MO[0] + obs_MO)
        return bool(np.linalg.norm(pushed_MA - plain_MA) <= 1e-3 * np.linalg.norm(plain_MA) + 1e-6)

    def sample(self, obs_O: Array, bank: Bank, chunks: Sequence[int]) -> list[Floats]:
        """Each chunk's Q values, `[M, A]`."""
        if bank.sigma != self._sigma:
            self._sigma, self._kept, self._kept_bytes = bank.sigma, {}, 0
        obs_O = network_input(obs_O)
        if not self._pushes:
            return [self._q_values(obs_O + self._noise(bank, chunk)) for chunk in chunks]
        first_layer_1HWC = self.model.first_layer(obs_O[None])
        return [self.model.forward(first_layer_1HWC, self._noise(bank, chunk)) for chunk in chunks]

    def rounding(self, obs_O: Array, bank: Bank) -> float:
        """How far a Q value of `sample` may lie from the network's own, which is the one that is certified.

        The fast path rounds the observation and the noise apart, so it is no function of their sum alone.
        """
        if not self._pushes:
            return 0.0
        audit = replace(bank, seed=_AUDIT_SEED, samples=_AUDITED_COPIES)
        (fast_MA,) = self.sample(obs_O, audit, audit.chunks)
        plain_MA = self._q_values(network_input(obs_O) + audit.draw(0))
        last_place = np.spacing(np.abs(plain_MA).max())
        return ROUNDING_FACTOR * float(max(np.abs(fast_MA - plain_MA).max(), last_place))

    def _noise(self, bank: Bank, chunk: int) -> Floats:
        tick()
        if (noise := self._kept.get((bank, chunk))) is None:
            noise = bank.draw(chunk)
            if self._pushes:
                noise = self.model.push(noise)
            if self._kept_bytes < MAX_KEPT_BYTES:
                self._kept[bank, chunk] = noise
                self._kept_bytes += noise.nbytes
        return noise


class SmoothedAgent(parl.Agent):
    """Takes the action with the best mean score over its bank. It is also a `Policy`.

    A score is a Q value clipped to `q_range` and scaled to [0, 1]; with no range, 1 for the best action and 0
    for the others. `spread` gives `Smoothing`'s samples of a whole bank and their rounding, but from actors.
    """

    memory_size = 0

    def __init__(
        self,
        algorithm: Smoothing,
        bank: Bank,
        q_range: tuple[float, float] | None,
        spread: Callable[[Array, Bank], tuple[list[Floats], float]] | None = None,
    ) -> None:
        super().__init__(algorithm)
        self.bank, self.q_range, self._spread = bank, q_range, spread
        self._seen = self._clipped = 0

    @property
    def clipped_share(self) -> float | None:
        return self._clipped / self._seen if self._seen else None

    def sample(self, obs_O: Array) -> tuple[Array, Array]:
        """The least and the most that each score can be, `[M, A]`: one array, unless rounding parts them."""
        bank = self.bank
        if self._spread:
            chunks, rounding = self._spread(obs_O, bank)
        else:
            chunks, rounding = self.alg.sample(obs_O, bank, bank.chunks), self.alg.rounding(obs_O, bank)
        q_MA = np.concatenate(chunks, dtype=np.float64)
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
