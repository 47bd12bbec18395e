"""The Algorithm third of every PARL triple: the loss and the update."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError
from parl_apps.nets.rough import rough_products
from parl_apps.nets.trainable import Trainable, backward, reported_by
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.checks import describe, owner_of, shaped
from parl_apps.tasks.base.metrics import Metrics, as_metrics
from parl_apps.tasks.base.state import Stateful

Loss: TypeAlias = paddle.Tensor | tuple[paddle.Tensor, Mapping[str, Any]]
"""A loss, alone or with metrics by name."""


class Algorithm(Stateful, parl.Algorithm):
    target_update_count = 0

    def __init__(self, model: paddle.nn.Layer, settings: Any, spec: EnvSpec | None = None) -> None:
        model.eval()
        self.model, self.settings, self.spec = model, settings, spec
        self._added: list[Trainable] = []

    def also_train(self, layer: paddle.nn.Layer) -> paddle.nn.Layer:
        """Call in `__init__` on a network that your losses use besides the model. Returns it."""
        layer.eval()
        self._added.append(Trainable(layer, self.settings))
        return layer

    def _minimize(
        self, result: Loss, network: Trainable, method: str = "loss", *, through: Trainable | None = None
    ) -> Metrics:
        """One step down what `method` returned. Gives the loss, and all that was reported beside it.

        `through` is a network that the loss passes through, and that does not learn from it.
        """
        loss, reported = _checked(result, owner_of("algorithm", self.settings), method)
        with rough_products(getattr(self.settings, "bfloat16", False)):  # Not every task has the setting.
            backward(loss, network, *self._added, through=through)
        for added in self._added:
            if added.optimizer.reached:
                added.step()
        grad_norm = network.step()
        metrics = {
            **reported_by(self.model, *(added.layer for added in self._added)),
            **reported,
            method: loss,
        }
        if method == "loss":
            metrics["grad_norm"] = grad_norm
        return as_metrics(metrics, lambda: " or ".join(self.settings.own_code.values()))


def _checked(result: Loss, owner: str, method: str) -> tuple[paddle.Tensor, Mapping[str, Any]]:
    loss, reported = result if isinstance(result, tuple) and len(result) == 2 else (result, {})
    if not isinstance(reported, Mapping):
        raise UserError(f"{owner}: {method} must return a loss and a dict of metrics, not {describe(result)}")
    if not (isinstance(loss, paddle.Tensor) and loss.shape == [1]):
        shaped(owner, method, loss, "one number")
    if loss.stop_gradient:
        raise UserError(
            f"{owner}: {method} has no gradient; compute it from the model's outputs, by Paddle's operations"
        )
    return loss, reported
