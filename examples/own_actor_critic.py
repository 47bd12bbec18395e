"""A whole algorithm from the public pieces. In this folder: parl-apps train own_actor_critic:ActorCritic"""

from typing import Any

import numpy as np

from parl_apps import api
from parl_apps.api import nets, paddle


class Softmax(api.Behaviour):
    def __init__(self, settings: Any, spec: api.EnvSpec) -> None:
        self.model = nets.MLP([spec.obs_shape[0], 32, spec.n_actions])

    def act(self, step: Any, memory_ENM: np.ndarray, rng: np.random.Generator, exploration: Any) -> tuple:
        with paddle.no_grad():
            logit_ENA = self.model(paddle.to_tensor(step.obs_ENO)).numpy()
        if exploration is not None:
            logit_ENA += rng.gumbel(size=logit_ENA.shape)
        return np.where(step.mask_ENA, logit_ENA, -np.inf).argmax(axis=2), memory_ENM, {}


class Clipped(api.OnPolicyLearner):
    def __init__(self, settings: Any, spec: api.EnvSpec) -> None:
        super().__init__(Softmax(settings, spec), settings, spec)
        self.critic = api.Critic(spec)
        self.acting, self.judging = (
            nets.Trainable(self.model, settings),
            nets.Trainable(self.critic, settings),
        )

    def learn(self, trajectory: Any, rng: np.random.Generator) -> dict[str, Any]:
        judged = self.critic.judge(trajectory, gamma=self.settings.gamma, gae_lambda=0.9)

        def rows(array_TEN: np.ndarray) -> paddle.Tensor:
            return paddle.to_tensor(array_TEN[judged.known_TE], "float32").flatten(0, 1)

        obs_BO, mask_BA, advantage_B = map(
            rows, (trajectory.obs_TENO, trajectory.mask_TENA, judged.advantage_TEN)
        )
        action_BA = rows(np.eye(self.spec.n_actions)[trajectory.action_TEN])
        share_B = paddle.ones_like(advantage_B) / len(advantage_B)
        before_B = nets.categorical(self.model(obs_BO), mask_BA, action_BA)[0].detach()
        for _ in range(4):
            ratio_B = (nets.categorical(self.model(obs_BO), mask_BA, action_BA)[0] - before_B).exp()
            self.acting.minimize(nets.clipped_loss(ratio_B, advantage_B, share_B, clip_range=0.2))
            for batch in judged.minibatches(2, rng):
                self.judging.minimize(self.critic.loss(batch))
        return {"explained_variance": judged.explained_variance}


class ActorCritic(api.Task):
    class Settings(api.Settings):
        env: str = "gym:CartPole-v1"
        steps: int = 50_000
        round_steps: int = 64
        lr: float = 0.005

    Behaviour, Learner = Softmax, Clipped

    def misfit(self, spec: api.EnvSpec) -> str | None:
        return None if spec.discrete and not spec.pixels else "it needs vectors and discrete actions"
