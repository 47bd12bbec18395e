"""A model's parameters as one flat array, so that an update is one pass instead of one per tensor."""

from itertools import accumulate, pairwise
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.errors import UserError
from parl_apps.nets import tensors
from parl_apps.runtime.backend import paddle
from parl_apps.runtime.compiled import cached

Flat = Any
"""A NumPy array on the CPU; a Paddle tensor on a GPU."""
_owners: WeakValueDictionary[int, "FlatWeights"] = WeakValueDictionary()


def is_flattened(parameter: paddle.Tensor) -> bool:
    return id(parameter) in _owners


@cached()
def _blend(values: Floats, towards: Floats, tau: np.float32) -> None:
    for i in range(values.size):
        values[i] += tau * (towards[i] - values[i])


class FlatWeights:
    """On the CPU the layer's parameters share this array's memory, so NumPy and Paddle see the same numbers.

    On a GPU `values` is a tensor there, which `pull` and `publish` keep in step with the parameters.
    Make it after any `deepcopy` of the layer.
    """

    def __init__(self, layer: paddle.nn.Layer) -> None:
        self.parameters: dict[str, paddle.Tensor] = dict(layer.named_parameters())
        if shared := [name for name, parameter in self.parameters.items() if is_flattened(parameter)]:
            raise UserError(
                f"{shared[0]} of {type(layer).__name__} is already trained as part of another network; "
                "layers that are shared need one nets.Trainable over them all, and the sum of their losses"
            )
        _owners.update({id(parameter): self for parameter in self.parameters.values()})
        ends = accumulate((int(np.prod(p.shape)) for p in self.parameters.values()), initial=0)
        self.spans = {name: slice(*span) for name, span in zip(self.parameters, pairwise(ends), strict=True)}
        self.on_host = all(tensors.on_host(parameter) for parameter in self.parameters.values())
        self.library: Any = np if self.on_host else paddle
        self.values = self.placed(np.concatenate([p.numpy().ravel() for p in self.parameters.values()]))
        self.named: dict[str, Floats] = self.split(self.values) if self.on_host else {}
        for name, view in self.named.items():
            tensors.house(self.parameters[name], view)

    def placed(self, array: Array) -> Flat:
        """A copy, where the weights are."""
        return np.array(array, np.float32, order="C") if self.on_host else paddle.to_tensor(array, "float32")

    def fetched(self, flat: Flat) -> Floats:
        """A copy in NumPy."""
        return flat.copy() if self.on_host else flat.numpy()

    def split(self, flat: Flat) -> dict[str, Flat]:
        """The parts of an array laid out like `values`, in the shapes of the parameters.

        NumPy's are views.
        """
        return {name: flat[self.spans[name]].reshape(p.shape) for name, p in self.parameters.items()}

    def publish(self) -> None:
        """Call after changing `values`."""
        if not self.on_host:
            with paddle.no_grad():
                for name, part in self.split(self.values).items():
                    self.parameters[name].copy_(part.contiguous(), False)

    def pull(self) -> None:
        """Call before using `values`: a loader, an initialiser or a batch norm may have changed them."""
        if not self.on_host:
            self.values = paddle.concat([p.detach().flatten() for p in self.parameters.values()])
        for name, view in self.named.items():
            if tensors.array_view(parameter := self.parameters[name]) is not view:
                view[...] = parameter.numpy()
                tensors.house(parameter, view)

    def read(self) -> Floats:
        self.pull()
        return self.fetched(self.values)

    def assign(self, values: Floats) -> None:
        self.pull()
        self.values[:] = self.placed(values)
        self.publish()

    def blend_towards(self, other: "FlatWeights", tau: float) -> None:
        """Move a share `tau` of the way to another model's weights; 1 copies them exactly."""
        self.pull()
        other.pull()
        if tau == 1:
            self.values[:] = other.values
        elif self.on_host:
            _blend(self.values, other.values, np.float32(tau))
        else:
            self.values += tau * (other.values - self.values)
        self.publish()
