"""Scaling by the mean and standard deviation of all that has been seen."""

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.runtime.backend import paddle

_LIMIT = 10.0


class Moments(paddle.nn.Layer):
    """Changes nothing until it has observed something, or ever if it is not `active`."""

    def __init__(self, size: int, *, active: bool = True, least_std: float = 0.01) -> None:
        super().__init__()
        self.active, self._least_std = active, least_std
        if active:
            self.register_buffer("count", paddle.zeros([1], "float64"))
            self.register_buffer("mean_X", paddle.zeros([size]))
            self.register_buffer("variance_X", paddle.ones([size]))

    def observe(self, x_BX: Floats) -> None:
        if not (self.active and len(x_BX)):
            return
        count = self.count.numpy() + len(x_BX)
        share, mean_X = len(x_BX) / count, self.mean_X.numpy()
        shift_X = x_BX.mean(axis=0, dtype=np.float64) - mean_X
        earlier_X = (1 - share) * (self.variance_X.numpy() + share * shift_X**2)
        self.variance_X.set_value((earlier_X + share * x_BX.var(axis=0, dtype=np.float64)).astype(np.float32))
        self.mean_X.set_value((mean_X + share * shift_X).astype(np.float32))
        self.count.set_value(count)

    def mean_and_std(self) -> tuple[Floats, Floats]:
        if not self.active:
            return np.zeros(1, np.float32), np.ones(1, np.float32)
        return self.mean_X.numpy(), np.sqrt(self.variance_X.numpy() + np.float32(self._least_std**2))

    def applied(self, x_BX: Floats) -> Floats:
        return self(paddle.to_tensor(x_BX)).numpy() if self.active else x_BX

    def forward(self, x_BX: paddle.Tensor) -> paddle.Tensor:
        if not self.active:
            return x_BX
        return ((x_BX - self.mean_X) * (self.variance_X + self._least_std**2).rsqrt()).clip(-_LIMIT, _LIMIT)
