"""What values are regressed on: best actions and returns, as pure functions of a batch's rows."""

import numpy as np

from parl_apps.envs.contract import Array, Flags, Floats
from parl_apps.runtime.compiled import cached


def best_available(q_BA: Floats, mask_BA: Flags) -> Array:
    return np.where(mask_BA, q_BA, -np.inf).argmax(axis=-1)


@cached()
def best_actions(q_BA: Floats, mask_RNA: Array) -> Array:
    """Each agent's first best available action, `[R, N]`, from values in `R * N` rows; 0 if it has none."""
    n_rows, n_agents, n_actions = mask_RNA.shape
    action_RN = np.empty((n_rows, n_agents), np.int64)
    for row in range(n_rows):
        for agent in range(n_agents):
            best, best_q = 0, np.float32(-np.inf)
            for action in range(n_actions):
                q = q_BA[row * n_agents + agent, action]
                better = (mask_RNA[row, agent, action] != 0) & (q > best_q)
                best, best_q = action if better else best, q if better else best_q
            action_RN[row, agent] = best
    return action_RN


@cached()
def lambda_returns(
    reward_R: Floats, value_RV: Floats, previous_R: Array, acted_R: Flags, gamma: float, td_lambda: float
) -> Floats:
    """G(t) = r(t) + gamma * ((1 - lambda) * V(t + 1) + lambda * G(t + 1)).

    Nothing follows a true ending, so there G is the reward alone. At a time limit's last observation G is V.
    """
    return_RV = np.zeros(value_RV.shape, np.float32)
    for row in range(len(return_RV) - 1, -1, -1):
        for v in range(value_RV.shape[1]):
            value = value_RV[row, v]
            return_RV[row, v] = return_RV[row, v] + reward_R[row] if acted_R[row] else value
            if previous_R[row] >= 0:
                return_RV[previous_R[row], v] = gamma * (
                    (1 - td_lambda) * value + td_lambda * return_RV[row, v]
                )
    return return_RV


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
    next_TEN = value_TEN[1:] * ~terminated_TE[1:, :, None]
    advantage_TEN = (reward_TEN + np.float32(gamma) * next_TEN - value_TEN[:-1]) * known_TE[..., None]
    carried_TE1 = np.float32(gamma * gae_lambda) * known_TE[..., None]
    for t in reversed(range(len(advantage_TEN) - 1)):
        advantage_TEN[t] += carried_TE1[t] * advantage_TEN[t + 1]
    return advantage_TEN
