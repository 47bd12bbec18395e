"""A network together with the target network and the optimiser that train it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from parl_apps.envs.contract import Snapshot
from parl_apps.nets.flat_weights import FlatWeights
from parl_apps.nets.optimizer import Optimizer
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
    """`name` opens its keys in a snapshot."""

    def __init__(
        self,
        name: str,
        online: paddle.nn.Layer,
        target: paddle.nn.Layer,
        lr: float,
        clip_norm: float | None,
        kind: Literal["adam", "rmsprop"] = "adam",
    ) -> None:
        self._name = name
        self.online, self.target = FlatWeights(online), FlatWeights(target)
        self.optimizer = Optimizer(self.online, lr, clip_norm, kind)

    def move_target(self, tau: float) -> None:
        self.target.blend_towards(self.online, tau)

    def adopt_weights(self) -> None:
        self.online.pull()
        self.move_target(1)

    def snapshot(self) -> Snapshot:
        arrays = {"online": self.online.values.copy(), "target": self.target.values.copy()}
        return {f"{self._name}.{key}": value for key, value in (arrays | self.optimizer.snapshot()).items()}

    def restore(self, snapshot: Snapshot) -> None:
        prefix = f"{self._name}."
        arrays = {
            key.removeprefix(prefix): value for key, value in snapshot.items() if key.startswith(prefix)
        }
        self.online.assign(arrays["online"])
        self.target.assign(arrays["target"])
        self.optimizer.restore(arrays)
