"""A whole algorithm of your own. In this folder: parl-apps train own_task:Reinforce"""

from typing import Any

import numpy as np

from parl_apps import api
from parl_apps.api import nets, paddle


class Softmax(api.Behaviour):
    def __init__(self, settings: Any, spec: api.EnvSpec) -> None:
        self.model = nets.MLP([spec.obs_shape[0], settings.width, spec.n_actions])

    def scores(self, obs_ENO: paddle.Tensor, step: Any, memory_ENM: np.ndarray) -> paddle.Tensor:
        return self.model(obs_ENO)

    def act(self, step: Any, memory_ENM: np.ndarray, rng: np.random.Generator, exploration: Any) -> tuple:
        with paddle.no_grad():
            logit_ENA = self.model(paddle.to_tensor(step.obs_ENO)).numpy()
        if exploration is not None:
            logit_ENA += rng.gumbel(size=logit_ENA.shape)
        return np.where(step.mask_ENA, logit_ENA, -np.inf).argmax(axis=2), memory_ENM, {}


class PolicyGradient(api.OnPolicyLearner):
    def __init__(self, settings: Any, spec: api.EnvSpec) -> None:
        super().__init__(Softmax(settings, spec), settings, spec)
        self.network = nets.Trainable(self.model, settings)

    def learn(self, trajectory: Any, rng: np.random.Generator) -> dict[str, Any]:
        acted_TE1 = ~trajectory.closing_TE[..., None]
        return_TEN = trajectory.reward_TEN * acted_TE1
        for t in reversed(range(len(return_TEN) - 1)):
            return_TEN[t] += self.settings.gamma * return_TEN[t + 1] * acted_TE1[t]
        advantage_TEN = (return_TEN - return_TEN.mean(axis=1, keepdims=True)) * acted_TE1

        penalty_TENA = paddle.to_tensor(np.where(trajectory.mask_TENA, 0, -1e9), "float32")
        logit_TENA = self.model(paddle.to_tensor(trajectory.obs_TENO)) + penalty_TENA
        action_TEN = paddle.to_tensor(trajectory.action_TEN)
        surprise_TEN = paddle.nn.functional.cross_entropy(logit_TENA, action_TEN, reduction="none")
        loss = (surprise_TEN.reshape(action_TEN.shape) * paddle.to_tensor(advantage_TEN)).mean()
        return {"loss": loss, "grad_norm": self.network.minimize(loss)}


class Reinforce(api.Task):
    class Settings(api.Settings):
        env: str = "gym:CartPole-v1"
        steps: int = 100_000
        round_steps: int = 128
        lr: float = 0.01
        width: int = 32
        """Units in the hidden layer."""

    Behaviour, Learner = Softmax, PolicyGradient

    def misfit(self, spec: api.EnvSpec) -> str | None:
        return None if spec.discrete and not spec.pixels else "it needs vectors and discrete actions"
