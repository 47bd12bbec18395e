"""QMIX's loss. `V` counts the values that are learned: the team's one, or each agent's."""

from parl_apps.runtime.backend import paddle


def td_loss(team_q_RV: paddle.Tensor, return_RV: paddle.Tensor, acted_R: paddle.Tensor) -> paddle.Tensor:
    """The mean squared TD error.

    Every action counts, an episode's last above all: that is where a win is paid.
    """
    if team_q_RV.shape != return_RV.shape or team_q_RV.shape[:-1] != acted_R.shape:
        shapes = team_q_RV.shape, return_RV.shape, acted_R.shape
        raise ValueError(f"expected shapes [R, V], [R, V] and [R], got {shapes}")
    squared_R = (team_q_RV - return_RV.detach()).square().mean(axis=1)
    return (squared_R * acted_R).sum() / acted_R.sum()
