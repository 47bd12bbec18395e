"""Tests that sampled scores are independent, for games whose fresh chance would hide a replay's evidence."""

import numpy as np

from parl_apps.certify.game_checks import dependent
from parl_apps.envs.contract import Array, EnvSpec

_FALSE_ALARMS = 1e-6
"""The chance that one test refuses independent episodes."""


def _are_related(first_P: Array, second_P: Array) -> bool:
    """Fisher's exact test of `P` pairs of flags."""
    from scipy.stats import hypergeom  # slow to load, and built-in games are not tested

    both, law = np.sum(first_P & second_P), (len(first_P), np.sum(first_P), np.sum(second_P))
    return bool(
        len(first_P) and 2 * min(hypergeom.cdf(both, *law), hypergeom.sf(both - 1, *law)) < _FALSE_ALARMS
    )


def check_independence(spec: EnvSpec, score_M: Array) -> None:
    """Of episodes that one copy of the game played, in this order."""
    level_L, below_L = np.unique(np.sort(score_M), return_index=True)
    if len(level_L) < 2:
        return
    high_M = score_M >= level_L[1 + np.abs(below_L[1:] - len(score_M) / 2).argmin()]
    tests = {
        "one episode's score foretells the next one's": (high_M[:-1:2], high_M[1::2]),
        "its scores drift as it is played": (high_M, np.arange(len(score_M)) < len(score_M) / 2),
    }
    for evidence, (first_P, second_P) in tests.items():
        if _are_related(first_P, second_P):
            raise dependent(spec, evidence)
