"""What QMIX regresses on, as pure functions of a batch's rows."""

import numpy as np
from numba import njit

from parl_apps.envs.contract import Array, Flags, Floats


@njit(cache=True, nogil=True)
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


@njit(cache=True, nogil=True)
def lambda_returns(
    reward_R: Floats, value_R: Floats, previous_R: Array, acted_R: Flags, gamma: float, td_lambda: float
) -> Floats:
    """G(t) = r(t) + gamma * ((1 - lambda) * V(t + 1) + lambda * G(t + 1)).

    Nothing follows a true ending, so there G is the reward alone. At a time limit's last observation G is V.
    """
    return_R = reward_R.copy()
    for row in range(len(return_R) - 1, -1, -1):
        if not acted_R[row]:
            return_R[row] = value_R[row]
        if previous_R[row] >= 0:
            return_R[previous_R[row]] += gamma * ((1 - td_lambda) * value_R[row] + td_lambda * return_R[row])
    return return_R


def td_loss(team_q_R: Floats, return_R: Floats, acted_R: Flags) -> tuple[float, float, Floats]:
    """The mean squared TD error, the mean absolute one, and the former's gradient by `team_q_R`.

    Every action counts, an episode's last above all: that is where a win is paid.
    """
    shapes = {team_q_R.shape, return_R.shape, acted_R.shape}
    if len(shapes) != 1:
        raise ValueError(f"expected a single [R] shape, got {sorted(shapes)}")
    error_R, count = (team_q_R - return_R) * acted_R, int(acted_R.sum())
    return float(error_R @ error_R) / count, float(np.abs(error_R).sum()) / count, error_R * (2 / count)
