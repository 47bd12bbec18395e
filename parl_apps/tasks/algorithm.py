"""The Algorithm third of every PARL triple: the loss and the update."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError
from parl_apps.nets.trainable import Trainable, backward
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.building import describe, shaped
from parl_apps.tasks.fusion import Fusion
from parl_apps.tasks.metrics import Metrics, as_metrics
from parl_apps.tasks.state import Stateful

Loss: TypeAlias = paddle.Tensor | tuple[paddle.Tensor, Mapping[str, Any]]
"""A loss, alone or with metrics by name."""


class Algorithm(Stateful, parl.Algorithm):
    target_update_count = 0

    def __init__(self, model: paddle.nn.Layer, settings: Any, spec: EnvSpec | None = None) -> None:
        model.eval()
        self.model, self.settings, self.spec = model, settings, spec
        self.fusion = Fusion(None)
        self._added: dict[str, Trainable] = {}

    def also_train(self, layer: paddle.nn.Layer) -> paddle.nn.Layer:
        """Call in `__init__` on a network that your `loss` uses besides the model. Returns it."""
        name = f"added_{len(self._added)}"
        self._added[name] = Trainable(layer, self.settings)
        setattr(self, name, self._added[name])  # where a snapshot looks
        return layer

    def snapshot(self) -> dict[str, Any]:
        """With the model's buffers, which may lie outside every network that is trained."""
        return super().snapshot() | {
            "buffers": {n: buffer.numpy() for n, buffer in self.model.named_buffers()}
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        super().restore(snapshot)
        buffers = dict(self.model.named_buffers())
        for name, array in snapshot.get("buffers", {}).items():
            buffers[name].set_value(array)

    def _owner(self, field: str) -> str:
        return f"{field} {getattr(self.settings, field, None) or '(stock)'}"

    def _own_obstacle(self, stock: type) -> str | None:
        return None if type(self) is stock else "the algorithm is your own"

    def _backward(self, result: Loss, network: Trainable, method: str = "loss") -> Metrics:
        """Leaves the gradient with the optimisers, and returns the loss and all that was reported
        beside it."""
        loss, reported = result if isinstance(result, tuple) and len(result) == 2 else (result, {})
        owner = self._owner("algorithm")
        if not isinstance(reported, Mapping):
            raise UserError(
                f"{owner}: {method} must return a loss and a dict of metrics, not {describe(result)}"
            )
        if not (isinstance(loss, paddle.Tensor) and loss.shape == [1]):
            shaped(owner, method, loss, "one number")
        if loss.stop_gradient:
            raise UserError(
                f"{owner}: {method} has no gradient; compute it from the model's outputs, by Paddle's "
                f"operations"
            )
        backward(loss, network, *(self._added.values() if method == "loss" else ()))
        metrics = {**reported, method: loss}
        for layer in self.model.sublayers(include_self=True):
            if isinstance(own := vars(layer).get("metrics"), dict):
                metrics = own | metrics
        return as_metrics(metrics, " or ".join(self.settings.own_code.values()))

    def _step(self, network: Trainable) -> float:
        """Returns the gradient's norm before clipping."""
        for added in self._added.values():
            added.step()
        return network.step()
