"""EPyMARL's standardised rewards."""

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.replay.episodes import EpisodeBatch

Moments = tuple[float, float, float]
"""Count, mean and variance."""
NO_REWARDS_YET: Moments = (1e-4, 0.0, 1.0)


def standardised(batch: EpisodeBatch, before: Moments) -> tuple[Floats, Moments]:
    """The batch's rewards, and the moments of all that have been replayed, these included.

    EPyMARL pads a batch to its longest episode and counts the zeros. The mean decides what a longer
    episode costs, so they are counted here too.
    """
    n_episodes = int(batch.first_row_T[1])
    longest = int(np.searchsorted(batch.first_row_T, np.flatnonzero(batch.acted_R)[-1], "right"))
    padded_X = np.pad(batch.reward_R[batch.acted_R], (0, n_episodes * longest - batch.n_transitions))
    (count, mean, variance), n = before, len(padded_X)
    shift, share = float(padded_X.mean(dtype=float)) - mean, n / (count + n)
    spread = float(padded_X.var(dtype=float, ddof=int(n > 1)))
    mean, variance = mean + share * shift, (1 - share) * (variance + share * shift**2) + share * spread
    return ((batch.reward_R - mean) / variance**0.5).astype(np.float32), (count + n, mean, variance)
