"""A model's parameters as one flat array, so that an update is one pass instead of one per tensor."""

import numpy as np
from numba import njit

from parl_apps.envs.contract import Floats
from parl_apps.runtime.backend import paddle


@njit(cache=True, nogil=True)
def _blend(values: Floats, towards: Floats, tau: np.float32) -> None:
    for i in range(values.size):
        values[i] += tau * (towards[i] - values[i])


class FlatWeights:
    """On the CPU the layer's parameters share this array's memory, so NumPy and Paddle see the same numbers.

    Make one per layer, after any `deepcopy` of it: a second would take the parameters from the first.
    """

    def __init__(self, layer: paddle.nn.Layer) -> None:
        self.parameters: dict[str, paddle.Tensor] = dict(layer.named_parameters())
        self.values: Floats = np.concatenate([p.numpy().ravel() for p in self.parameters.values()])
        self.named = self.split(self.values)
        self.on_cpu = all(p.place.is_cpu_place() for p in self.parameters.values())
        if self.on_cpu:
            for name, parameter in self.parameters.items():
                parameter.get_tensor().set(self.named[name], paddle.CPUPlace(), True)  # True: no copy

    def split(self, flat: Floats) -> dict[str, Floats]:
        """Views of an array laid out like `values`, one in the shape of each parameter."""
        views, start = {}, 0
        for name, parameter in self.parameters.items():
            stop = start + int(np.prod(parameter.shape))
            views[name] = flat[start:stop].reshape(parameter.shape)
            start = stop
        return views

    def publish(self) -> None:
        """Call after writing to `values`: a GPU holds its own copy."""
        if not self.on_cpu:
            for name, parameter in self.parameters.items():
                parameter.set_value(self.named[name])

    def pull(self) -> None:
        """Call after writing to the layer, as `set_state_dict` does: a GPU holds its own copy."""
        if not self.on_cpu:
            for name, parameter in self.parameters.items():
                self.named[name][...] = parameter.numpy()

    def assign(self, values: Floats) -> None:
        self.values[:] = values
        self.publish()

    def blend_towards(self, other: "FlatWeights", tau: float) -> None:
        """Move a share `tau` of the way to another model's weights; 1 copies them exactly."""
        if tau == 1:
            self.values[:] = other.values
        else:
            _blend(self.values, other.values, np.float32(tau))
        self.publish()
