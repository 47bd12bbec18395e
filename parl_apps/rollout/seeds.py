"""Episode seeds, in ranges that never overlap: a policy is never scored on a game it trained on."""

from enum import IntEnum

import numpy as np

from parl_apps.envs.contract import Seeds

_BITS = 61


class Purpose(IntEnum):
    TRAINING = 0
    CHOOSING_THE_BEST = 1
    SCORING = 2


def draw_seeds(purpose: Purpose, count: int, rng: np.random.Generator) -> Seeds:
    return rng.integers(purpose << _BITS, (purpose + 1) << _BITS, count, dtype=np.uint64)
