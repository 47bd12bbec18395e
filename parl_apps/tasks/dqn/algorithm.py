"""DQN's target, loss and update: by autograd for any model, and by hand for the stock MLP."""

import numpy as np

from parl_apps.envs.contract import Array, Flags, Floats
from parl_apps.nets.fused.mlp import Dense
from parl_apps.nets.trainable import Trainable, training_mode
from parl_apps.replay.transitions import TransitionBatch
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.dqn.model import QNetwork
from parl_apps.tasks.dqn.settings import DQNSettings


def best_available(q_BA: Floats, mask_BA: Flags) -> Array:
    return np.where(mask_BA, q_BA, -np.inf).argmax(axis=-1)


def td_target(batch: TransitionBatch, next_q_BA: Floats, choosing_q_BA: Floats) -> Floats:
    """`choosing_q` picks the next action and `next_q` values it; plain DQN passes the same values twice."""
    next_action_B = best_available(choosing_q_BA, batch.next_mask_BA)
    return batch.reward_B + batch.discount_B * next_q_BA[np.arange(len(next_q_BA)), next_action_B]


def td_loss(q_B: paddle.Tensor, target_B: paddle.Tensor, *, huber: bool) -> paddle.Tensor:
    if q_B.shape != target_B.shape:
        raise ValueError(f"expected a single [B] shape, got {q_B.shape} and {target_B.shape}")
    penalty = paddle.nn.functional.smooth_l1_loss if huber else paddle.nn.functional.mse_loss
    return penalty(q_B, target_B)


class DQN(parl.algorithms.DQN):
    """PARL's DQN with double Q, n-step returns, action masks, Huber's loss and gradient clipping.

    The stock `learn` has none of these, so it is replaced. `model` is any `parl.Model` that maps
    observations to `[B, A]` values.
    """

    def __init__(self, model: parl.Model, settings: DQNSettings) -> None:
        model.eval()
        super().__init__(model, gamma=settings.gamma, lr=settings.lr)
        self.network = Trainable("q", model, self.target_model, settings.lr, settings.grad_clip)
        self.optimizer = self.network.optimizer
        self._double_q, self._huber = settings.double_q, settings.loss == "huber"

    def q_values(self, obs_BO: Floats, *, target: bool = False) -> Floats:
        with paddle.no_grad():
            return (self.target_model if target else self.predict)(paddle.to_tensor(obs_BO)).numpy()

    def learn(self, batch: TransitionBatch) -> dict[str, float]:
        next_q_BA = self.q_values(batch.next_obs_BO, target=True)
        choosing_q_BA = self.q_values(batch.next_obs_BO) if self._double_q else next_q_BA
        target_B = td_target(batch, next_q_BA, choosing_q_BA)
        loss, q_B = self._backward(batch.obs_BO, batch.action_B, target_B)
        return {
            "train_loss": loss,
            "train_td_error": float(np.abs(q_B - target_B).sum()) / len(q_B),
            "train_q": float(q_B.sum()) / len(q_B),
            "train_grad_norm": self.optimizer.step(),
        }

    def sync_target(self) -> None:
        self.network.move_target(1)

    def _backward(self, obs_BO: Floats, action_B: Array, target_B: Floats) -> tuple[float, Floats]:
        """Leave the loss's gradient in the optimiser; return the loss and the taken actions' values."""
        with training_mode(self.model):
            q_BA = self.model(paddle.to_tensor(obs_BO))
        q_B = paddle.take_along_axis(q_BA, paddle.to_tensor(action_B[:, None]), axis=1).squeeze(1)
        loss = td_loss(q_B, paddle.to_tensor(target_B), huber=self._huber)
        self.optimizer.backward(loss)
        return float(loss), q_B.numpy()


class DenseDQN(DQN):
    """The same update for a `QNetwork` without convolutions, on the CPU."""

    def __init__(self, model: QNetwork, settings: DQNSettings) -> None:
        super().__init__(model, settings)
        self._online = Dense("layers", self.network.online.named, self.optimizer.grads)
        self._target = Dense("layers", self.network.target.named)
        # The step from the last layer's columns, `C`, to Q values is linear, duelling or not.
        columns_CC = paddle.eye(model.layers[-1].bias.shape[0], dtype="float32")
        self._head_CA = model.head(columns_CC).numpy()

    def q_values(self, obs_BO: Floats, *, target: bool = False) -> Floats:
        return np.dot((self._target if target else self._online)(obs_BO), self._head_CA)

    def _backward(self, obs_BO: Floats, action_B: Array, target_B: Floats) -> tuple[float, Floats]:
        trace = self._online.trace(obs_BO)
        taken_BC = self._head_CA.T.take(action_B, axis=0)
        q_B = np.einsum("bc,bc->b", trace[-1], taken_BC)
        error_B = q_B - target_B
        if self._huber:
            slope_B = error_B.clip(-1, 1)
            total = slope_B @ (error_B - slope_B / 2)
        else:
            slope_B, total = 2 * error_B, error_B @ error_B
        self._online.backward(trace, taken_BC * (slope_B[:, None] / len(q_B)))
        return float(total) / len(q_B), q_B


def make_algorithm(model: parl.Model, settings: DQNSettings) -> DQN:
    by_hand = type(model) is QNetwork and not len(model.convs) and paddle.get_device() == "cpu"
    return (DenseDQN if by_hand else DQN)(model, settings)
