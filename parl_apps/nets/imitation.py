"""Keeping to what a dataset's players did, as pure functions of a batch's rows."""

from typing import Any

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets.categorical import categorical
from parl_apps.nets.tensors import as_array, as_tensor
from parl_apps.runtime.backend import paddle


def imitation_loss(
    score_RNA: paddle.Tensor, mask_RNA: Any, action_RN: Any, acted_R: Any, weight_RN: Any = None
) -> paddle.Tensor:
    """The log-sum-exp of an agent's available scores, less that of its action, over the rows that acted.

    Of logits it is cloning's cross-entropy, and of action values CQL's penalty. `weight_RN` may be `[R, 1]`.
    """
    mask_RNA, action_RN, acted_R = map(as_array, (mask_RNA, action_RN, acted_R))
    weight_RN = np.ones(action_RN.shape, np.float32) if weight_RN is None else as_array(weight_RN)
    n_rows, n_agents, n_actions = shape = tuple(score_RNA.shape)
    shapes = mask_RNA.shape, action_RN.shape, acted_R.shape, weight_RN.shape
    if shapes[:3] != (shape, shape[:2], shape[:1]) or shapes[3] not in (shape[:2], (n_rows, 1)):
        raise ValueError(f"scores of {shape} do not go with masks, actions, acted and weights of {shapes}")
    share_RN = np.broadcast_to(weight_RN * acted_R[:, None] / (acted_R.sum() * n_agents), shape[:2])
    chosen_BA = np.eye(n_actions, dtype=np.float32)[action_RN.ravel()]
    mask_BA = np.ascontiguousarray(mask_RNA, np.float32).reshape(-1, n_actions)
    log_p_B, _ = categorical(score_RNA.flatten(0, 1), as_tensor(mask_BA), as_tensor(chosen_BA))
    return paddle.dot(log_p_B, as_tensor(-share_RN.astype(np.float32).ravel()))


def softmax_weights(score_RV: Any, first_row_T: Any, acted_R: Any, *, temperature: float) -> Floats:
    """ICQ's weights: a softmax over the episodes that act at each step, scaled so that its mean is 1.

    A row that does not act weighs 1.
    """
    score_RV, first_row_T, acted_R1 = (
        as_array(score_RV),
        as_array(first_row_T),
        as_array(acted_R)[:, None] != 0,
    )
    if not (score_RV.ndim == 2 and len(score_RV) == len(acted_R1) == first_row_T[-1]):
        raise ValueError(
            f"expected [R, V] and [R], where R ends first_row_T; got {score_RV.shape, len(acted_R1)}"
        )

    def over_each_step(reduction: np.ufunc, value_RV: Any) -> Any:
        return reduction.reduceat(value_RV, first_row_T[:-1]).repeat(np.diff(first_row_T), axis=0)

    score_RV = np.where(acted_R1, score_RV, score_RV.min())
    raised_RV = np.exp((score_RV - over_each_step(np.maximum, score_RV)) / temperature) * acted_R1
    total_RV = np.maximum(over_each_step(np.add, raised_RV), 1)  # which the highest alone gives
    weight_RV = raised_RV * over_each_step(np.add, acted_R1.astype(np.float32)) / total_RV
    return np.where(acted_R1, weight_RV, 1).astype(np.float32)
