"""Networks give continuous actions from -1 to 1; games want them within their own bounds."""

import numpy as np

from parl_apps.envs.contract import EnvSpec, Floats
from parl_apps.runtime.backend import paddle


class ActionBounds:
    def __init__(self, spec: EnvSpec) -> None:
        self.low_A, self.high_A = np.array(spec.action_bounds, np.float32)
        self._centre_A = self.high_A / 2 + self.low_A / 2
        # A dimension with a single allowed value must not divide by zero; clipping still pins it.
        self._half_range_A = np.where(self.high_A > self.low_A, self.high_A / 2 - self.low_A / 2, 1)

    def from_unit(self, unit_BA: Floats) -> Floats:
        return (self._centre_A + self._half_range_A * unit_BA).clip(self.low_A, self.high_A)

    def to_unit(self, action_BA: Floats) -> Floats:
        return (action_BA - self._centre_A) / self._half_range_A


class Bounded(paddle.nn.Layer):
    """An actor whose actions are the game's own, for use where there is no Behaviour to map them."""

    def __init__(self, actor: paddle.nn.Layer, bounds: ActionBounds) -> None:
        super().__init__()
        self.actor = actor
        self.register_buffer("low_A", paddle.to_tensor(bounds.low_A))
        self.register_buffer("range_A", paddle.to_tensor(bounds.high_A - bounds.low_A))

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.low_A + self.range_A * (self.actor(obs).clip(-1.0, 1.0) + 1) / 2
