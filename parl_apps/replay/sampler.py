"""Drawing a buffer's places by the priorities that a learner hands back."""

import numpy as np

from parl_apps.envs.contract import Array, Flags, Floats, Snapshot
from parl_apps.errors import UserError

_LEAST_PRIORITY = 1e-6  # so that whatever is held can still be drawn


class Sampler:
    """Unused, and holding nothing, until the first priority arrives: until then a buffer draws evenly.

    It is a tree of sums, so a draw takes the logarithm of the buffer's size. What is new in the buffer gets
    the highest priority so far.
    """

    def __init__(self, n_places: int) -> None:
        self._depth = max(1, n_places - 1).bit_length()
        self._sums, self._highest = np.zeros(0), _LEAST_PRIORITY

    @property
    def is_used(self) -> bool:
        return len(self._sums) > 0

    def _set(self, place_X: Array, priority_X: Array) -> None:
        node_X = place_X + (1 << self._depth)
        self._sums[node_X] = priority_X
        for _ in range(self._depth):
            node_X = node_X >> 1
            self._sums[node_X] = self._sums[2 * node_X] + self._sums[2 * node_X + 1]

    def renew(self, place_X: Array, is_held_X: Flags | bool) -> None:
        """These places now hold something new, or nothing."""
        if self.is_used:
            self._set(place_X, self._highest * np.asarray(is_held_X))

    def hand_back(self, place_X: Array, priority_X: Array, held_Y: Array) -> None:
        """A place that is named several times gets the mean. `held_Y` lists all that can be drawn, and is
        read only the first time."""
        if (priority_X < 0).any():
            raise UserError("a priority cannot be negative; hand back the size of an error")
        place_X, which_X, count_X = np.unique(place_X, return_inverse=True, return_counts=True)
        # A loss that is no number ends the run, with its own message.
        mean_X = np.bincount(which_X, np.nan_to_num(priority_X, posinf=0)) / count_X
        self._highest = float(mean_X.max(initial=self._highest))
        if not self.is_used:
            self._sums = np.zeros(2 << self._depth)
            self.renew(held_Y, True)
        self._set(place_X, np.maximum(mean_X, _LEAST_PRIORITY))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Floats]:
        """Places, and the weights that undo their uneven chances, the largest of which is 1."""
        node_X, left_X = np.ones(count, np.int64), rng.random(count) * self._sums[1]
        for _ in range(self._depth):
            first_X = self._sums[2 * node_X]
            # Rounding must not lead into a branch that holds nothing.
            is_past_X = (left_X >= first_X) & (self._sums[2 * node_X + 1] > 0)
            node_X, left_X = 2 * node_X + is_past_X, left_X - first_X * is_past_X
        priority_X = self._sums[node_X]
        return node_X - (1 << self._depth), (priority_X.min() / priority_X).astype(np.float32)

    def snapshot(self) -> Snapshot:
        return (
            {"priority_sums": self._sums, "highest_priority": np.array(self._highest)} if self.is_used else {}
        )

    def restore(self, snapshot: Snapshot) -> None:
        self._sums = np.array(snapshot.get("priority_sums", ()), np.float64)
        self._highest = float(snapshot.get("highest_priority", _LEAST_PRIORITY))


def episode_errors(error_RV: Floats, acted_R: Array, first_row_T: Array) -> Array:
    """For each row of packed episodes, PyMARL2's measure of its episode: the sum of the errors' sizes, over
    the square root of their number."""
    place_R = np.arange(len(acted_R)) - np.repeat(first_row_T[:-1], np.diff(first_row_T))
    total_B = np.bincount(place_R, abs(error_RV).mean(axis=1) * acted_R)
    return (total_B / np.sqrt(np.bincount(place_R, acted_R)))[place_R]


def flat_pair(id_X: object, priority_X: object) -> tuple[Array, Array]:
    """What a learner hands back, as tensors or arrays, checked."""
    ids, priorities = np.asarray(id_X), np.asarray(priority_X, np.float64)
    if ids.shape != priorities.shape:
        raise UserError(
            f"expected a priority for each row, {list(ids.shape)}, but got {list(priorities.shape)}"
        )
    return ids.ravel(), priorities.ravel()
