"""A replay buffer of whole episodes, which neither stores nor serves padding."""

import logging
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Flags, Floats, Snapshot
from parl_apps.errors import RunError
from parl_apps.replay.packing import append_rows, most_words, unpack_rows
from parl_apps.replay.trajectory import Trajectory

_log = logging.getLogger(__name__)
_WORD_BYTES = 4
# Columns of the table of stored episodes. A start counts all the words ever stored before it.
_START, _WORDS, _ROWS, _TRUNCATED = range(4)


@dataclass(frozen=True)
class EpisodeBatch:
    """Episodes from longest to shortest, as `R` rows: all first steps, then all second steps, and so on.

    The episodes still running at a step are thus always the first few of the step before.
    """

    first_row_T: Array
    """Where each step's rows begin, and lastly `R`."""
    previous_R: Array
    """The same episode's row one step earlier; -1 at its first step."""
    obs_RNO: Floats
    state_RS: Floats
    mask_RNA: Floats
    """One where an action is available."""
    action_RN: Array
    reward_R: Floats
    acted_R: Flags
    """False at the last observation of an episode cut short by a time limit, which serves only to
    bootstrap from. An episode that really ended has no such row."""

    @property
    def n_transitions(self) -> int:
        return int(self.acted_R.sum())

    def longest(self, n_episodes: int) -> "EpisodeBatch":
        running_T = np.minimum(np.diff(self.first_row_T), n_episodes)
        first_row_T = np.concatenate([[0], np.cumsum(running_T)])
        row_R = np.arange(first_row_T[-1]) + np.repeat(self.first_row_T[:-1] - first_row_T[:-1], running_T)
        previous_R = np.where(self.previous_R[row_R] < 0, -1, np.searchsorted(row_R, self.previous_R[row_R]))
        by_row = (self.obs_RNO, self.state_RS, self.mask_RNA, self.action_RN, self.reward_R, self.acted_R)
        return EpisodeBatch(first_row_T, previous_R, *(array[row_R] for array in by_row))


class EpisodeReplay:
    """Keeps the newest `capacity` episodes, or as many as fit in `max_bytes`, packed in one ring.

    Whatever `max_bytes` says, there is room for `min_episodes` of the greatest possible size.
    """

    def __init__(
        self, spec: EnvSpec, n_slots: int, *, capacity: int, max_bytes: int, min_episodes: int, max_batch: int
    ) -> None:
        n = self._n_agents = spec.n_agents
        sizes = (n * spec.obs_shape[0], spec.state_size, n * spec.n_actions, n, 1)
        self._field_ends = np.cumsum(sizes)[:-1]
        self._capacity, self._n_slots = capacity, n_slots
        self._max_rows = spec.max_steps + 1
        self._batch_shape = (max_batch * self._max_rows, sum(sizes))
        self._episode_words = self._max_rows * most_words(sum(sizes))
        affordable = max(max_bytes // _WORD_BYTES, min_episodes * self._episode_words)
        self._ring_words = min(capacity * self._episode_words, affordable)
        self._oldest = self._added = self._words_added = 0
        self._open_words_E = np.zeros(n_slots, np.int64)
        self._open_rows_E = np.zeros(n_slots, np.int64)
        self._warned = False

    # Allocated on first use, so that `full_bytes` can be asked of a buffer that the machine could not hold.
    @cached_property
    def _ring(self) -> Array:
        return np.empty(self._ring_words, np.uint32)

    @cached_property
    def _table(self) -> Array:
        return np.zeros((self._capacity, 4), np.int64)

    @cached_property
    def _open_EX(self) -> Array:
        return np.empty((self._n_slots, self._episode_words), np.uint32)

    @cached_property
    def _batch_RW(self) -> Floats:
        return np.empty(self._batch_shape, np.float32)

    @property
    def full_bytes(self) -> int:
        words = self._ring_words + self._n_slots * self._episode_words + math.prod(self._batch_shape)
        return _WORD_BYTES * words + 32 * self._capacity

    def __len__(self) -> int:
        return self._added - self._oldest

    @property
    def n_added(self) -> int:
        """Episodes ever stored, those since dropped too."""
        return self._added

    def add(self, trajectory: Trajectory) -> None:
        fields = (
            trajectory.obs_TENO,
            trajectory.state_TES,
            trajectory.mask_TENA,
            trajectory.action_TEN,
            trajectory.reward_TEN.mean(axis=2),
        )
        for t, opening_E in enumerate(trajectory.opening_TE):
            # Whatever a slot holds when an episode opens was lost to a crash.
            self._open_words_E[opening_E] = self._open_rows_E[opening_E] = 0
            rows_EW = np.concatenate(
                [field[t].reshape(self._n_slots, -1) for field in fields], axis=1, dtype=np.float32
            )
            wanted_E = ~trajectory.terminated_TE[t]
            if (self._open_rows_E + wanted_E).max() > self._max_rows:
                raise RunError(f"an episode ran past the game's own limit of {self._max_rows - 1} steps")
            append_rows(rows_EW.view(np.uint32), wanted_E, self._open_EX, self._open_words_E)
            self._open_rows_E += wanted_E
            for slot in np.flatnonzero(trajectory.closing_TE[t] & ~opening_E):
                self._store(int(slot), truncated=wanted_E[slot])

    def _store(self, slot: int, truncated: bool) -> None:
        words = self._open_EX[slot, : self._open_words_E[slot]]
        end = self._words_added + len(words)
        if len(self) == self._capacity:
            self._oldest += 1
        while end - self._oldest_word > self._ring_words:
            self._oldest += 1
            if not self._warned:
                self._warned = True
                _log.warning(
                    "the replay buffer's memory is full at %d of %d episodes; --replay-memory-mb raises it",
                    len(self),
                    self._capacity,
                )
        before_wrap, after_wrap = self._spans(self._words_added, end)
        before_wrap[:], after_wrap[:] = words[: len(before_wrap)], words[len(before_wrap) :]
        entry = (self._words_added, len(words), self._open_rows_E[slot], truncated)
        self._table[self._added % self._capacity] = entry
        self._added, self._words_added = self._added + 1, end

    @property
    def _oldest_word(self) -> int:
        return int(self._table[self._oldest % self._capacity, _START]) if len(self) else self._words_added

    def _spans(self, start: int, end: int) -> tuple[Array, Array]:
        """The part of the ring between two counts of words, before and after it wraps round."""
        before_wrap = self._ring[start % self._ring_words :][: end - start]
        return before_wrap, self._ring[: end - start - len(before_wrap)]

    def sample(self, batch_size: int, rng: np.random.Generator) -> EpisodeBatch:
        chosen_B = self._oldest + rng.choice(len(self), batch_size, replace=batch_size > len(self))
        episodes = self._table[chosen_B % self._capacity]
        episodes = episodes[np.argsort(-episodes[:, _ROWS], kind="stable")]
        rows_B = episodes[:, _ROWS]
        running_T = (rows_B > np.arange(rows_B[0])[:, None]).sum(axis=1)
        first_row_T = np.concatenate([[0], np.cumsum(running_T)])
        n_rows = int(first_row_T[-1])

        rows_RW = self._batch_RW[:n_rows]
        bits_RW = rows_RW.view(np.uint32)
        for place, (start, n_words, length, _) in enumerate(episodes.tolist()):
            words, wrapped = self._spans(start, start + n_words)
            words = np.concatenate([words, wrapped]) if len(wrapped) else words
            unpack_rows(words, bits_RW, first_row_T[:length] + place)

        previous_R = np.arange(n_rows) - np.repeat(np.concatenate([[0], running_T[:-1]]), running_T)
        previous_R[:batch_size] = -1
        acted_R = np.ones(n_rows, bool)
        acted_R[first_row_T[rows_B - 1] + np.arange(batch_size)] = episodes[:, _TRUNCATED] == 0
        obs, state_RS, mask, action_RN, reward = np.split(rows_RW, self._field_ends, axis=1)
        return EpisodeBatch(
            first_row_T,
            previous_R,
            obs.reshape(n_rows, self._n_agents, -1),
            state_RS,
            mask.reshape(n_rows, self._n_agents, -1),
            # The action in a row that did not act means nothing, and may not even be an index.
            np.where(acted_R[:, None], action_RN, 0).astype(np.int64),
            reward[:, 0].copy(),
            acted_R,
        )

    def snapshot(self) -> Snapshot:
        before_wrap, after_wrap = self._spans(self._oldest_word, self._words_added)
        return {
            "counts": np.array([self._oldest, self._added, self._words_added]),
            "table": self._table[: self._added],
            "before_wrap": before_wrap,
            "after_wrap": after_wrap,
            "open": np.concatenate([x[:n] for x, n in zip(self._open_EX, self._open_words_E, strict=True)]),
            "open_words": self._open_words_E,
            "open_rows": self._open_rows_E,
        }

    def restore(self, snapshot: Snapshot) -> None:
        self._oldest, self._added, self._words_added = snapshot["counts"].tolist()
        self._table[: self._added] = snapshot["table"]
        before_wrap, after_wrap = self._spans(self._oldest_word, self._words_added)
        before_wrap[:], after_wrap[:] = snapshot["before_wrap"], snapshot["after_wrap"]
        self._open_words_E[:], self._open_rows_E[:] = snapshot["open_words"], snapshot["open_rows"]
        for slot, words in enumerate(np.split(snapshot["open"], np.cumsum(self._open_words_E)[:-1])):
            self._open_EX[slot, : len(words)] = words
