"""A network together with its optimiser and, if it has one, its target network."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from parl_apps.envs.contract import Snapshot
from parl_apps.nets.flat_weights import FlatWeights
from parl_apps.nets.optimizer import Optimizer
from parl_apps.nets.soap import Soap
from parl_apps.runtime.backend import paddle


@contextmanager
def training_mode(layer: paddle.nn.Layer) -> Iterator[None]:
    """Dropout and batch statistics apply only inside, so that an action never depends on other slots."""
    layer.train()
    try:
        yield
    finally:
        layer.eval()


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
        self._target_buffers = {} if target is None else dict(target.named_buffers())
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
            for name, buffer in self.layer.named_buffers() if self._target_buffers else ():
                self._target_buffers[name].set_value(buffer.numpy())

    def _named_buffers(self) -> dict[str, paddle.Tensor]:
        both = {"buffer": dict(self.layer.named_buffers()), "target_buffer": self._target_buffers}
        return {
            f"{kind}.{name}": buffer for kind, buffers in both.items() for name, buffer in buffers.items()
        }

    def snapshot(self) -> Snapshot:
        arrays = {"online": self.online.read()} | ({"target": self.target.read()} if self.target else {})
        buffers = {name: buffer.numpy() for name, buffer in self._named_buffers().items()}
        return arrays | buffers | self.optimizer.snapshot()

    def restore(self, snapshot: Snapshot) -> None:
        self.online.assign(snapshot["online"])
        if self.target:
            self.target.assign(snapshot["target"])
        for name, buffer in self._named_buffers().items():
            if name in snapshot:  # a checkpoint of version 1 holds none
                buffer.set_value(snapshot[name])
        self.optimizer.restore(snapshot)


def backward(loss: paddle.Tensor, *networks: Trainable) -> None:
    """Leave the gradient of `loss`, and of no earlier one, with each network's optimiser."""
    for network in networks:
        network.optimizer.clear()
    loss.backward()
    for network in networks:
        network.optimizer.collect()
