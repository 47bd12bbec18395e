"""QMIX with one more term in its loss. In this folder: parl-apps qmix --algorithm own_loss:OptimisticQMIX"""

from typing import Any

from parl_apps import api
from parl_apps.api import paddle


def underestimate_loss(error_R: paddle.Tensor, acted_R: paddle.Tensor) -> paddle.Tensor:
    """The squared TD errors of joint actions that did better than their value."""
    return (error_R.clip(min=0).square() * acted_R).sum() / acted_R.sum()


class OptimisticQMIX(api.QMIX):
    """Weighs good surprises more, as in Weighted QMIX (Rashid et al., 2020), without its second critic."""

    class Settings(api.Settings):
        optimism: float = 1.0
        """Extra weight on underestimated joint actions; 0 is QMIX."""

    def loss(self, batch: Any, values: Any) -> tuple[paddle.Tensor, dict[str, Any]]:
        td_loss, metrics = super().loss(batch, values)
        error_R = (values.return_RV - values.team_q_RV).mean(axis=1)
        extra = underestimate_loss(error_R, batch.acted_R)
        return td_loss + self.settings.optimism * extra, {**metrics, "underestimate_loss": extra}
