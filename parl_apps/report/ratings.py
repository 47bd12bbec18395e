"""Bradley and Terry's ratings, on Elo's scale. The axis letter `P` is a player."""

import math

import numpy as np
from scipy.special import expit, ndtri

from parl_apps.envs.contract import Array

MEAN_RATING = 1500
_POINTS = 400 / math.log(10)
"""A lead of 400 points stands for odds of ten to one."""
_NEWTON_STEPS = 50


def ratings(points_PP: Array) -> tuple[Array, Array]:
    """Each player's rating, and half the width of its 95% interval about the mean of all.

    `points_PP` holds what each took from each other: 1 for a win and a half for a draw. Every pair that met
    is given one more draw, which keeps an unbeaten player's rating finite.
    """
    points_PP = points_PP + 0.5 * (points_PP + points_PP.T > 0)
    games_PP, strength_P = points_PP + points_PP.T, np.zeros(len(points_PP))
    for _ in range(_NEWTON_STEPS):
        chance_PP = expit(strength_P[:, None] - strength_P)
        weight_PP = games_PP * chance_PP * chance_PP.T
        # Only differences are known, so the information is singular. Its pseudo-inverse holds the mean at 0.
        covariance_PP = np.linalg.pinv(np.diag(weight_PP.sum(1)) - weight_PP, 1e-12, hermitian=True)
        strength_P += covariance_PP @ (points_PP - games_PP * chance_PP).sum(1)
    return MEAN_RATING + _POINTS * strength_P, ndtri(0.975) * _POINTS * np.sqrt(covariance_PP.diagonal())
