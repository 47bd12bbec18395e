"""All of a run's chance, derived from its one seed."""

from enum import IntEnum

import numpy as np

from parl_apps.envs.contract import Seeds

_BITS = 61


class Stream(IntEnum):
    LEARNER = 1
    ACTOR = 2
    TEST = 3
    CONFIRMING = 4
    ADVERSARY = 5


def stream(seed: int, owner: Stream, round: int = 0, actor: int = 0) -> np.random.Generator:
    """Made afresh for each round, so that whoever plays the round draws the same numbers."""
    return np.random.default_rng((seed, owner, round, actor))


class Purpose(IntEnum):
    """Each has its own range of episode seeds: a policy is never scored on a game that it trained on."""

    TRAINING = 0
    CHOOSING_THE_BEST = 1
    SCORING = 2


def draw_seeds(purpose: Purpose, count: int, rng: np.random.Generator) -> Seeds:
    return rng.integers(purpose << _BITS, (purpose + 1) << _BITS, count, dtype=np.uint64)
