"""An exploration bonus. In this folder: parl-apps qmix --algorithm exploration_bonus:CuriousQMIX"""

from typing import Any

import numpy as np

from parl_apps import api
from parl_apps.api import nets, paddle


class CuriousQMIX(api.QMIX):
    """Random network distillation (Burda et al., 2019): one network learns to copy another that is never
    trained, and so copies it worst in the states that the team has seen least."""

    class Settings(api.Settings):
        curiosity: float = 0.01
        """The bonus for a state whose novelty is one standard deviation; 0 is QMIX."""

    def __init__(self, model: Any, settings: Any, spec: api.EnvSpec) -> None:
        super().__init__(model, settings, spec)
        sizes = [spec.state_size, 64, 16]
        self.original, self.copy = nets.MLP(sizes), self.also_train(nets.MLP(sizes))
        self.spread = nets.Moments(1, least_std=1e-6)

    def novelty(self, state_RS: paddle.Tensor) -> paddle.Tensor:
        return (self.copy(state_RS) - self.original(state_RS).detach()).square().mean(axis=1)

    def values(self, batch: Any) -> Any:
        """The bonus is found afresh at each replay, so old episodes lose it as their states grow familiar."""
        novelty_R, previous_R = self.novelty(batch.state_RS).numpy(), batch.previous_R.numpy()
        self.spread.observe(novelty_R[:, None])
        # A state pays the action that led to it.
        bonus_R, was_reached_R = np.zeros_like(novelty_R), previous_R >= 0
        bonus_R[previous_R[was_reached_R]] = novelty_R[was_reached_R] / self.spread.mean_and_std()[1]
        batch.reward_R = batch.reward_R + self.settings.curiosity * paddle.to_tensor(bonus_R)
        return super().values(batch)

    def loss(self, batch: Any, values: Any) -> tuple[paddle.Tensor, dict[str, Any]]:
        td_loss, metrics = super().loss(batch, values)
        novelty = self.novelty(batch.state_RS).mean()
        return td_loss + novelty, {**metrics, "novelty": novelty}
