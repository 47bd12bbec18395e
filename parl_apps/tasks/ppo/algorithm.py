"""PPO (Schulman et al., 2017). A minibatch is `B` rows of whole teams, for the weights of one group."""

from dataclasses import dataclass
from typing import Any

from parl_apps.envs.contract import EnvSpec, Floats
from parl_apps.nets.batch import Batch
from parl_apps.nets.categorical import categorical
from parl_apps.nets.losses import clipped_loss
from parl_apps.nets.rough import rough_products
from parl_apps.nets.tensors import as_array
from parl_apps.nets.trainable import Trainable, training_mode
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.algorithm import Algorithm, Loss
from parl_apps.tasks.base.metrics import Metrics
from parl_apps.tasks.ppo.model import PPOModel, gaussian
from parl_apps.tasks.ppo.settings import PPOSettings


@dataclass(slots=True)
class Values:
    output_BA: paddle.Tensor
    """Logits, or the means of continuous actions."""
    log_prob_B: paddle.Tensor
    entropy_B: paddle.Tensor


def likelihood(
    output_BA: paddle.Tensor, policy: paddle.nn.Layer, batch: Batch, spec: EnvSpec
) -> tuple[paddle.Tensor, paddle.Tensor]:
    """The log-probability of each row's action, and the entropy."""
    if spec.discrete:
        return categorical(output_BA, batch.mask_BA, batch.action_BA)
    return gaussian(output_BA, policy.log_std_A, batch.mask_BA, batch.action_BA)


def policy_loss(batch: Batch, values: Values, settings: PPOSettings) -> tuple[paddle.Tensor, dict[str, Any]]:
    log_ratio_B = values.log_prob_B - batch.log_prob_B
    ratio_B, entropy = log_ratio_B.exp(), paddle.dot(values.entropy_B, batch.share_B)
    loss = clipped_loss(ratio_B, batch.advantage_B, batch.share_B, clip_range=settings.clip_range)
    share_B, moved_B = batch.array("share_B"), as_array(ratio_B) - 1
    return loss - settings.entropy_weight * entropy, {
        "kl": share_B @ (moved_B - as_array(log_ratio_B)),
        "clipped_share": share_B @ (abs(moved_B) > settings.clip_range),
        "entropy": entropy,
    }


class PPO(Algorithm):
    """`loss` is the policy's."""

    spec: EnvSpec

    def __init__(self, model: PPOModel, settings: PPOSettings, spec: EnvSpec) -> None:
        super().__init__(model, settings, spec)
        self.actors = [Trainable(policy, settings) for policy in model.actor.policies]
        self.critics = [
            Trainable(network, settings, lr_scale=settings.critic_lr_scale)
            for network in model.critic.networks
        ]

    def _through_the_policy(self, batch: Batch) -> Values:
        policy = self.model.actor.policies[batch.group]
        given = batch.input_BI, batch.hidden_QH, batch.array("first_row_T")
        output_BA, _ = policy.call(*given, batch.hears_BN if policy.call.listens else None)
        return Values(output_BA, *likelihood(output_BA, policy, batch, self.spec))

    def values(self, batch: Batch) -> Values:
        with training_mode(self.model.actor.policies[batch.group]):
            return self._through_the_policy(batch)

    def log_probs(self, batch: Batch) -> Floats:
        """Of the batch's actions, as the agents would act now."""
        with paddle.no_grad():
            return as_array(self._through_the_policy(batch).log_prob_B)

    def loss(self, batch: Batch, values: Values) -> Loss:
        return policy_loss(batch, values, self.settings)

    def critic_loss(self, batch: Batch) -> Loss:
        return self.model.critic.loss(batch, clip_range=self.settings.value_clip_range)

    def learn(self, batch: Batch) -> Metrics:
        return self._minimize(self.loss(batch, self.values(batch)), self.actors[batch.group])

    def learn_values(self, batch: Batch) -> Metrics:
        with rough_products(self.settings.bfloat16):
            return self._minimize(self.critic_loss(batch), self.critics[batch.group], "critic_loss")
