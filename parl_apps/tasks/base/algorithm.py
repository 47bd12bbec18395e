"""The Algorithm third of every PARL triple: the loss and the update."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError
from parl_apps.nets.trainable import Trainable, backward
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.metrics import Metrics, as_metrics
from parl_apps.tasks.base.plugins import describe, shaped
from parl_apps.tasks.base.state import Stateful
from parl_apps.tasks.fusion import Fusion

Loss: TypeAlias = paddle.Tensor | tuple[paddle.Tensor, Mapping[str, Any]]
"""A loss, alone or with metrics by name."""


class Algorithm(Stateful, parl.Algorithm):
    target_update_count = 0

    def __init__(self, model: paddle.nn.Layer, settings: Any, spec: EnvSpec | None = None) -> None:
        model.eval()
        self.model, self.settings, self.spec = model, settings, spec
        self.fusion = Fusion(None)
        self._added: list[Trainable] = []

    def also_train(self, layer: paddle.nn.Layer) -> paddle.nn.Layer:
        """Call in `__init__` on a network that your losses use besides the model. Returns it."""
        layer.eval()
        self._added.append(Trainable(layer, self.settings))
        return layer

    def _owner(self, field: str) -> str:
        return f"{field} {getattr(self.settings, field, None) or '(stock)'}"

    def _own_obstacle(self, stock: type) -> str | None:
        return None if type(self) is stock else "the algorithm is your own"

    def _backward(self, result: Loss, network: Trainable, method: str = "loss") -> Metrics:
        """Leaves the gradient with `network`, and returns the loss and all that was reported beside it."""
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
        backward(loss, network, *self._added)
        for added in self._added:
            if any(parameter.grad is not None for parameter in added.online.parameters.values()):
                added.step()
        metrics = {**reported, method: loss}
        for layer in self.model.sublayers(include_self=True):
            if isinstance(own := vars(layer).get("metrics"), dict):
                metrics = own | metrics
        return as_metrics(metrics, " or ".join(self.settings.own_code.values()))
