"""What values are regressed on: best actions and returns, as pure functions of a batch's rows.

They give NumPy arrays, since no gradient passes through them.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from parl_apps.envs.contract import Array, Flags, Floats
from parl_apps.nets.elementwise import ONE, ZERO, inner, kernel
from parl_apps.nets.tensors import as_array
from parl_apps.runtime.compiled import cached
from parl_apps.runtime.lanes import WIDTH, Lanes, if_above, largest_of, load, nonzero_bits

_LOWEST = np.float32(-np.inf)


@inner
def _available(q_NA: Floats, mask_NA: Floats, n: int, first: int) -> Lanes:
    """What is unavailable, or no number, is the lowest."""
    q = load(q_NA, n, first)
    return if_above(load(mask_NA, n, first), ZERO, if_above(q, _LOWEST, q, _LOWEST), _LOWEST)


@kernel
def _best(q_RNA: Floats, mask_RNA: Floats, action_RN: Array) -> None:
    for r in range(len(q_RNA)):
        q_NA, mask_NA = q_RNA[r], mask_RNA[r]
        for n in range(len(q_NA)):
            best, best_q = 0, _LOWEST
            for first in range(0, q_NA.shape[1], WIDTH):
                q = _available(q_NA, mask_NA, n, first)
                top = largest_of(q)
                action = first + trailing_zeros(nonzero_bits(if_above(top, q, ZERO, ONE)))  # type: ignore[call-arg]
                best, best_q = action if top > best_q else best, max(top, best_q)
            action_RN[r, n] = best


def _by_rows(value: Any) -> Floats:
    array = as_array(value)
    return array if array.dtype == np.float32 and array.strides[-1] == 4 else array.astype(np.float32, "C")


def best_actions(q_RNA: Any, mask_RNA: Any) -> Array:
    """Each row's first best available action, or 0 if it has none. The rows may have one axis or two."""
    q_RNA, mask_RNA = _by_rows(q_RNA), _by_rows(mask_RNA)
    if q_RNA.shape != mask_RNA.shape or q_RNA.ndim not in (2, 3):
        raise ValueError(f"expected one [B, A] or [R, N, A] shape, got {q_RNA.shape} and {mask_RNA.shape}")
    if q_RNA.ndim == 2:
        return best_actions(q_RNA[None], mask_RNA[None])[0]
    _best(q_RNA, mask_RNA, action_RN := np.empty(q_RNA.shape[:2], np.int64))
    return action_RN


@cached()
def _returns(
    reward_R: Floats, value_RV: Floats, previous_R: Array, acted_R: Array, gamma: float, td_lambda: float
) -> Floats:
    return_RV = np.zeros(value_RV.shape, np.float32)
    for row in range(len(return_RV) - 1, -1, -1):
        before = previous_R[row]
        if before >= row:
            raise ValueError("previous_R must name an earlier row")
        for v in range(value_RV.shape[1]):
            value = value_RV[row, v]
            return_RV[row, v] = return_RV[row, v] + reward_R[row] if acted_R[row] else value
            if before >= 0:
                return_RV[before, v] = gamma * ((1 - td_lambda) * value + td_lambda * return_RV[row, v])
    return return_RV


def lambda_returns(
    reward_R: Any, value_RV: Any, previous_R: Any, acted_R: Any, *, gamma: float, td_lambda: float
) -> Floats:
    """G(t) = r(t) + gamma * ((1 - lambda) * V(t + 1) + lambda * G(t + 1)), over packed episodes.

    Nothing follows a true ending, so there G is the reward alone. At a time limit's last observation G is V.
    """
    reward_R, value_RV, previous_R, acted_R = map(as_array, (reward_R, value_RV, previous_R, acted_R))
    if not value_RV.shape[:-1] == reward_R.shape == previous_R.shape == acted_R.shape == (len(reward_R),):
        shapes = reward_R.shape, value_RV.shape, previous_R.shape, acted_R.shape
        raise ValueError(f"expected shapes [R], [R, V], [R] and [R], got {shapes}")
    return _returns(reward_R, value_RV, previous_R, acted_R != 0, float(gamma), float(td_lambda))


def advantages(
    reward_TEN: Floats,
    value_TEN: Floats,
    known_TE: Flags,
    terminated_TE: Flags,
    *,
    gamma: float,
    gae_lambda: float,
) -> Floats:
    """Generalised advantage estimation. `value_TEN` and `terminated_TE` have one more row, to bootstrap from.

    A row is `known` if an action was taken there and the next row holds its outcome. The others get 0, which
    also keeps one episode's errors from the one before. Only a true ending has no value.
    """
    reward_TEN, value_TEN = as_array(reward_TEN), as_array(value_TEN)
    (n_rows, n_games, _), shapes = value_TEN.shape, (reward_TEN.shape, known_TE.shape, terminated_TE.shape)
    if shapes != (value_TEN[1:].shape, (n_rows - 1, n_games), (n_rows, n_games)):
        raise ValueError(
            f"values of {value_TEN.shape} do not go with rewards, known and terminated of {shapes}"
        )
    next_TEN = value_TEN[1:] * ~terminated_TE[1:, :, None]
    advantage_TEN = (reward_TEN + np.float32(gamma) * next_TEN - value_TEN[:-1]) * known_TE[..., None]
    carried_TE1 = np.float32(gamma * gae_lambda) * known_TE[..., None]
    for t in reversed(range(len(advantage_TEN) - 1)):
        advantage_TEN[t] += carried_TE1[t] * advantage_TEN[t + 1]
    return advantage_TEN
