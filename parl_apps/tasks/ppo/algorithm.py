"""PPO's update. A minibatch is `B` rows of one group's packed sequences; `V` counts a critic's outputs."""

from dataclasses import dataclass
from typing import Any

from parl_apps.envs.contract import Array, EnvSpec, Floats
from parl_apps.nets.categorical import categorical
from parl_apps.nets.tensors import Tensors
from parl_apps.nets.trainable import Trainable, training_mode
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.algorithm import Algorithm, Loss
from parl_apps.tasks.base.metrics import Metrics
from parl_apps.tasks.ppo.loss import gaussian, policy_loss, value_loss
from parl_apps.tasks.ppo.model import PPOModel
from parl_apps.tasks.ppo.settings import PPOSettings


@dataclass(frozen=True)
class Batch:
    group: int
    first_row_T: Array
    hidden_QH: Floats | None
    """At the start of each sequence."""
    input_BI: Floats


@dataclass(frozen=True)
class PolicyBatch(Batch):
    mask_BA: Floats
    action_BA: Floats
    """One-hot; or continuous, from -1 to 1 but not clipped."""
    log_prob_B: Floats
    """Under the weights that acted."""
    advantage_B: Floats
    share_B: Floats
    """Sums to 1, and is 0 where an agent had no choice."""


@dataclass(frozen=True)
class CriticBatch(Batch):
    value_BV: Floats
    """When the round came in. This and the next are scaled as the critic's outputs are."""
    return_BV: Floats


@dataclass(frozen=True)
class Values:
    output_BA: paddle.Tensor
    """Logits, or the means of continuous actions."""
    log_prob_B: paddle.Tensor
    entropy_B: paddle.Tensor


class PPO(Algorithm):
    """`loss` is the policy's."""

    def __init__(self, model: PPOModel, settings: PPOSettings, spec: EnvSpec) -> None:
        super().__init__(model, settings, spec)
        self._discrete, policies = spec.discrete, model.actor.policies
        self.actors = [Trainable(policy, settings) for policy in policies]
        self.critics = [
            Trainable(n, settings, lr_scale=settings.critic_lr_scale) for n in model.critic.networks
        ]

    def values(self, batch: Tensors) -> Values:
        policy = self.model.actor.policies[batch.group]
        with training_mode(policy):
            output_BA, _ = self.model.actor.calls[batch.group].unroll(
                batch.input_BI, batch.hidden_QH, batch.arrays.first_row_T
            )
        if self._discrete:
            return Values(output_BA, *categorical(output_BA, batch.mask_BA, batch.action_BA))
        return Values(output_BA, *gaussian(output_BA, policy.log_std_A, batch.mask_BA, batch.action_BA))

    def loss(self, batch: Tensors, values: Values) -> Loss:
        settings, log_ratio_B = self.settings, values.log_prob_B - batch.log_prob_B
        ratio_B = log_ratio_B.exp()
        loss = policy_loss(
            ratio_B,
            batch.advantage_B,
            values.entropy_B,
            batch.share_B,
            clip_range=settings.clip_range,
            entropy_weight=settings.entropy_weight,
        )
        share_B, moved_B = batch.arrays.share_B, ratio_B.numpy() - 1
        return loss, {
            "kl": share_B @ (moved_B - log_ratio_B.numpy()),
            "clipped_share": share_B @ (abs(moved_B) > settings.clip_range),
            "entropy": share_B @ values.entropy_B.numpy(),
        }

    def judged(self, batch: Tensors) -> tuple[paddle.Tensor, Any]:
        """The critic's scaled values, `[B, V]`, and its hidden states."""
        network = self.model.critic.networks[batch.group]
        return network(batch.input_BI, batch.hidden_QH, batch.arrays.first_row_T)

    def critic_loss(self, batch: Tensors) -> Loss:
        value_BV, clip_range = self.judged(batch)[0], self.settings.value_clip_range
        return value_loss(value_BV, batch.value_BV, batch.return_BV, clip_range=clip_range)

    def learn(self, batch: PolicyBatch | CriticBatch) -> Metrics:
        tensors = Tensors(batch)
        if isinstance(batch, CriticBatch):
            metrics = self._backward(self.critic_loss(tensors), self.critics[batch.group], "critic_loss")
            self.critics[batch.group].step()
            return metrics
        metrics = self._backward(self.loss(tensors, self.values(tensors)), self.actors[batch.group])
        return metrics | {"train_grad_norm": self.actors[batch.group].step()}
