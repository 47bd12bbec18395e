"""DDPG's and TD3's losses and update: by autograd for any model, and by hand for the stock one.

`K` counts critics.
"""

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets.fused.mlp import Dense
from parl_apps.nets.trainable import Trainable, training_mode
from parl_apps.replay.transitions import TransitionBatch
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.ddpg.model import Actor, ActorCritic
from parl_apps.tasks.ddpg.settings import DDPGSettings

TARGET_NOISE_LIMIT = 2.5
"""In standard deviations (Fujimoto et al. 2018)."""


def critic_loss(q_BK: paddle.Tensor, target_B: paddle.Tensor) -> paddle.Tensor:
    """Each critic's mean squared TD error, summed."""
    if q_BK.shape[:-1] != target_B.shape:
        raise ValueError(f"expected shapes [B, K] and [B], got {q_BK.shape} and {target_B.shape}")
    return (q_BK - target_B.unsqueeze(1)).square().mean(axis=0).sum()


def actor_loss(q_B: paddle.Tensor, before_tanh_BA: paddle.Tensor, *, action_penalty: float) -> paddle.Tensor:
    return action_penalty * before_tanh_BA.square().mean() - q_B.mean()


def _values(model: parl.Model, obs_BO: paddle.Tensor, action_BA: paddle.Tensor) -> paddle.Tensor:
    """`[B, K]`, also from a model that returns a pair of columns, as those written for PARL's TD3 do."""
    values = model.value(obs_BO, action_BA)
    return paddle.concat(list(values), axis=1) if isinstance(values, tuple | list) else values


class DDPG(parl.algorithms.DDPG):
    """PARL's DDPG with gradient clipping, n-step returns and TD3's three changes.

    The stock `learn` has none of these, and the stock TD3 draws its noise from Paddle's global generator,
    which a checkpoint does not hold. `model` has the parts and methods of `ActorCritic`.
    """

    def __init__(self, model: parl.Model, settings: DDPGSettings) -> None:
        actor_lr, clip = settings.actor_lr_scale * settings.lr, settings.grad_clip
        model.eval()
        super().__init__(model, settings.gamma, settings.tau, actor_lr=actor_lr, critic_lr=settings.lr)
        self.actor = Trainable("actor", model.actor_model, self.target_model.actor_model, actor_lr, clip)
        self.critic = Trainable(
            "critic", model.critic_model, self.target_model.critic_model, settings.lr, clip
        )
        self.actor_optimizer, self.critic_optimizer = self.actor.optimizer, self.critic.optimizer
        self._action_penalty = settings.action_penalty
        self._policy_delay = settings.policy_delay if settings.td3 else 1
        self._target_noise = settings.target_noise if settings.td3 else 0.0

    def actions(self, obs_BO: Floats, *, target: bool = False) -> Floats:
        with paddle.no_grad():
            return (self.target_model.policy if target else self.predict)(paddle.to_tensor(obs_BO)).numpy()

    def target_values(self, obs_BO: Floats, action_BA: Floats) -> Floats:
        """One column for each target critic."""
        with paddle.no_grad():
            return _values(self.target_model, paddle.to_tensor(obs_BO), paddle.to_tensor(action_BA)).numpy()

    def td_target(self, batch: TransitionBatch, rng: np.random.Generator) -> Floats:
        next_action_BA = self.actions(batch.next_obs_BO, target=True)
        if self._target_noise:
            noise_BA = rng.standard_normal(next_action_BA.shape, np.float32)
            noise_BA = self._target_noise * noise_BA.clip(-TARGET_NOISE_LIMIT, TARGET_NOISE_LIMIT)
            next_action_BA = (next_action_BA + noise_BA).clip(-1, 1)
        return batch.reward_B + batch.discount_B * self.target_values(batch.next_obs_BO, next_action_BA).min(
            axis=1
        )

    def learn(self, batch: TransitionBatch, rng: np.random.Generator) -> dict[str, float]:
        target_B = self.td_target(batch, rng)
        loss, q_B = self._critic_backward(batch.obs_BO, batch.action_B, target_B)
        metrics = {
            "train_loss": loss,
            "train_td_error": float(np.abs(q_B - target_B).sum()) / len(q_B),
            "train_q": float(q_B.sum()) / len(q_B),
            "train_grad_norm": self.critic_optimizer.step(),
        }
        if self.critic_optimizer.steps % self._policy_delay == 0:
            metrics["train_actor_loss"] = self._actor_backward(batch.obs_BO)
            self.actor_optimizer.step()
            self.sync_target()
        return metrics

    def sync_target(self, decay: float | None = None) -> None:
        for network in (self.actor, self.critic):
            network.move_target(self.tau if decay is None else 1 - decay)

    def _critic_backward(self, obs_BO: Floats, action_BA: Floats, target_B: Floats) -> tuple[float, Floats]:
        """Leave the gradient in the critic's optimiser; return the loss and the first critic's values."""
        with training_mode(self.model.critic_model):
            q_BK = _values(self.model, paddle.to_tensor(obs_BO), paddle.to_tensor(action_BA))
        loss = critic_loss(q_BK, paddle.to_tensor(target_B))
        self.critic_optimizer.backward(loss)
        return float(loss), q_BK.numpy()[:, 0]

    def _actor_backward(self, obs_BO: Floats) -> float:
        """Leave the gradient in the actor's optimiser; return the loss."""
        obs, actor = paddle.to_tensor(obs_BO), self.model.actor_model
        with training_mode(actor):
            q_B = _values(self.model, obs, self.model.policy(obs))[:, 0]
        before_tanh_BA = actor.before_tanh(obs) if isinstance(actor, Actor) else paddle.zeros([1, 1])
        loss = actor_loss(q_B, before_tanh_BA, action_penalty=self._action_penalty)
        self.actor_optimizer.backward(loss)
        return float(loss)


class DenseDDPG(DDPG):
    """The same update for an `ActorCritic` on the CPU."""

    def __init__(self, model: ActorCritic, settings: DDPGSettings) -> None:
        super().__init__(model, settings)
        self._actor = Dense("layers", self.actor.online.named, self.actor_optimizer.grads)
        self._target_actor = Dense("layers", self.actor.target.named)
        names = [f"networks.{k}" for k in range(len(model.critic_model.networks))]
        self._critics = [Dense(name, self.critic.online.named, self.critic_optimizer.grads) for name in names]
        self._target_critics = [Dense(name, self.critic.target.named) for name in names]

    def actions(self, obs_BO: Floats, *, target: bool = False) -> Floats:
        return np.tanh((self._target_actor if target else self._actor)(obs_BO))

    def target_values(self, obs_BO: Floats, action_BA: Floats) -> Floats:
        joined = np.concatenate([obs_BO, action_BA], axis=1)
        return np.concatenate([critic(joined) for critic in self._target_critics], axis=1)

    def _critic_backward(self, obs_BO: Floats, action_BA: Floats, target_B: Floats) -> tuple[float, Floats]:
        joined = np.concatenate([obs_BO, action_BA], axis=1)
        traces = [critic.trace(joined) for critic in self._critics]
        total = 0.0
        for critic, trace in zip(self._critics, traces, strict=True):
            error_B = trace[-1][:, 0] - target_B
            total += float(error_B @ error_B)
            critic.backward(trace, error_B[:, None] * (2 / len(error_B)))
        return total / len(target_B), traces[0][-1][:, 0]

    def _actor_backward(self, obs_BO: Floats) -> float:
        actor_trace = self._actor.trace(obs_BO)
        before_tanh_BA = actor_trace[-1]
        action_BA = np.tanh(before_tanh_BA)
        critic_trace = self._critics[0].trace(np.concatenate([obs_BO, action_BA], axis=1))
        q_B1 = critic_trace[-1]
        action_grad_BA = self._critics[0].input_gradient(
            critic_trace, np.full_like(q_B1, -1 / len(q_B1)), columns=slice(obs_BO.shape[1], None)
        )
        penalty = self._action_penalty / before_tanh_BA.size
        self._actor.backward(actor_trace, action_grad_BA * (1 - action_BA**2) + 2 * penalty * before_tanh_BA)
        return penalty * float(np.vdot(before_tanh_BA, before_tanh_BA)) - float(q_B1.sum()) / len(q_B1)


def make_algorithm(model: parl.Model, settings: DDPGSettings) -> DDPG:
    by_hand = type(model) is ActorCritic and paddle.get_device() == "cpu"
    return (DenseDDPG if by_hand else DDPG)(model, settings)
