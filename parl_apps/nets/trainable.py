"""A network together with its optimiser and, if it has one, its target network."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from parl_apps.envs.contract import Snapshot
from parl_apps.nets.autograd import Sink, backward_into
from parl_apps.nets.flat_weights import FlatWeights
from parl_apps.nets.optimizer import Optimizer
from parl_apps.nets.soap import Soap
from parl_apps.runtime.backend import paddle


def layers_in(*roots: paddle.nn.Layer) -> list[paddle.nn.Layer]:
    """The roots and all their sublayers. Paddle's `sublayers` is too slow for each update."""
    layers = list(roots)
    for layer in layers:
        layers += (sublayer for sublayer in layer._sub_layers.values() if sublayer is not None)
    return layers


def reported_by(*roots: paddle.nn.Layer) -> dict[str, Any]:
    """What layers have left in their `metrics`, less the arrays, which only the viewer shows."""
    found = (vars(layer).get("metrics") for layer in reversed(layers_in(*roots)))
    return {
        name: value
        for metrics in found
        if isinstance(metrics, dict)
        for name, value in metrics.items()
        if list(getattr(value, "shape", ())) in ([], [1])
    }


def _set_mode(root: paddle.nn.Layer, training: bool) -> None:
    """Paddle's own two methods take as long as a small layer's arithmetic, but a user's must run."""
    if (type(root).train, type(root).eval) != (paddle.nn.Layer.train, paddle.nn.Layer.eval):
        return root.train() if training else root.eval()
    for layer in layers_in(root):
        vars(layer)["training"] = training


@contextmanager
def training_mode(layer: paddle.nn.Layer) -> Iterator[None]:
    """Dropout and batch statistics apply only inside, so that an action never depends on other slots."""
    _set_mode(layer, True)
    try:
        yield
    finally:
        _set_mode(layer, False)


def _buffers(layer: paddle.nn.Layer) -> dict[str, paddle.Tensor]:
    """Less the scratch space of Paddle's own recurrent layers, which has no values."""
    return {name: buffer for name, buffer in layer.named_buffers() if not name.endswith("_dropout_state")}


class Trainable:
    """Obeys the settings `optimizer`, `lr`, `lr_decay`, `weight_decay` and `grad_clip`."""

    lr_share = 1.0
    """For a schedule of the caller's own, to be set before each update."""

    def __init__(
        self,
        layer: paddle.nn.Layer,
        settings: Any,
        *,
        target: paddle.nn.Layer | None = None,
        lr_scale: float = 1.0,
    ) -> None:
        self.layer, self._settings, self._lr = layer, settings, lr_scale * settings.lr
        self.online = FlatWeights(layer)
        self.target = None if target is None else FlatWeights(target)
        self._buffered_target = target if target is not None and target.buffers() else None
        self.optimizer = (
            Soap(self.online, self._lr, settings.grad_clip)
            if settings.optimizer == "soap"
            else Optimizer(self.online, self._lr, settings.grad_clip, settings.optimizer)
        )

    def minimize(self, loss: paddle.Tensor) -> float:
        """One update. Returns the gradient's norm before clipping."""
        backward(loss, self)
        return self.step()

    def step(self) -> float:
        optimizer, settings = self.optimizer, self._settings
        optimizer.lr = self.lr_share * self._lr / (1 + settings.lr_decay * optimizer.steps)
        return optimizer.step(settings.weight_decay * optimizer.lr)

    def move_target(self, tau: float = 1.0) -> None:
        """A share `tau` of the way to the learned weights."""
        if self.target is not None:
            self.target.blend_towards(self.online, tau)
        if self._buffered_target is not None:
            buffers = _buffers(self._buffered_target)
            for name, learned in _buffers(self.layer).items():
                if name in buffers and buffers[name].shape == learned.shape:
                    buffers[name].set_value(learned.numpy())

    def _named_buffers(self) -> dict[str, paddle.Tensor]:
        layers = {"buffer": self.layer, "target_buffer": self._buffered_target}
        return {
            f"{kind}.{name}": buffer
            for kind, layer in layers.items()
            if layer is not None
            for name, buffer in _buffers(layer).items()
        }

    def snapshot(self) -> Snapshot:
        arrays = {"online": self.online.read()} | ({"target": self.target.read()} if self.target else {})
        buffers = {name: buffer.numpy() for name, buffer in self._named_buffers().items()}
        return arrays | buffers | self.optimizer.snapshot()

    def restore(self, snapshot: Snapshot) -> None:
        self.online.assign(snapshot["online"])
        if self.target:
            self.target.assign(snapshot["target"])
        if "no_buffers" not in snapshot:
            for name, buffer in self._named_buffers().items():
                buffer.set_value(snapshot[name])
        self.optimizer.restore(snapshot)


def backward(loss: paddle.Tensor, *networks: Trainable, through: Trainable | None = None) -> None:
    """Leave the gradient of `loss`, and of no earlier one, with each network's optimiser.

    Kernels spare themselves the gradient by the weights of `through`.
    """
    sinks: dict[int, Sink | None] = dict.fromkeys(through.optimizer.sinks) if through else {}
    for network in networks:
        network.optimizer.clear()
        sinks |= network.optimizer.sinks
    backward_into(sinks, loss)
    for network in networks:
        network.optimizer.collect()
