"""A replay buffer of whole episodes, which neither stores nor serves padding."""

import logging
import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Flags, Floats, Snapshot
from parl_apps.errors import UserError
from parl_apps.replay.packing import append_rows, most_words, unpack_rows
from parl_apps.replay.ring import Ring
from parl_apps.replay.sampler import Sampler, flat_pair
from parl_apps.replay.trajectory import Trajectory
from parl_apps.runtime.compiled import cached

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
    episode_R: Array
    """Which episode each row is of. They are numbered from 0, as they were stored."""
    weight_R: Floats
    """All 1 until priorities are handed back; from then on, what undoes the episodes' uneven chances."""
    forced_RN: Flags
    """Where an attacker forced the action on an agent that had chosen another."""

    @property
    def n_transitions(self) -> int:
        return int(np.count_nonzero(self.acted_R))

    def as_network_input(self, obs_noise: float, rng: np.random.Generator) -> "EpisodeBatch":
        if not obs_noise:
            return self
        noise_RNO = rng.standard_normal(self.obs_RNO.shape, np.float32)
        noise_RNO *= obs_noise
        return replace(self, obs_RNO=np.add(self.obs_RNO, noise_RNO, out=noise_RNO))


@cached()
def _unpack(ring: Array, episodes: Array, bits_RW: Array) -> tuple[Array, Array, Flags, Array]:
    """Lays out `episodes`, which are entries of the table from longest to shortest, as a batch's rows.

    Their starts are places in `ring`. Gives `first_row_T`, `previous_R`, `acted_R`, and the place of each
    row's episode.
    """
    first_row_T = np.zeros(episodes[0, _ROWS] + 1, np.int64)
    for t in range(len(first_row_T) - 1):
        first_row_T[t + 1] = first_row_T[t] + np.count_nonzero(episodes[:, _ROWS] > t)
    previous_R, place_R = np.empty(len(bits_RW), np.int64), np.empty(len(bits_RW), np.int64)
    acted_R = np.ones(len(bits_RW), np.bool_)
    for place in range(len(episodes)):
        start, n_words = episodes[place, _START], episodes[place, _WORDS]
        words, row_T = ring[start : start + n_words], first_row_T[: episodes[place, _ROWS]] + place
        if len(words) < n_words:
            words = np.concatenate((words, ring[: n_words - len(words)]))
        unpack_rows(words, bits_RW, row_T)
        for t, row in enumerate(row_T):
            previous_R[row], place_R[row] = row_T[t - 1] if t else -1, place
        acted_R[row_T[-1]] = not episodes[place, _TRUNCATED]
    return first_row_T, previous_R, acted_R, place_R


class EpisodeReplay:
    """Keeps the newest `capacity` episodes, or as many as fit in `max_bytes`, packed in one ring.

    Whatever `max_bytes` says, there is room for `min_episodes` of the greatest possible size.
    """

    def __init__(
        self,
        spec: EnvSpec,
        n_slots: int,
        *,
        capacity: int,
        max_bytes: int = 2 * 10**9,
        min_episodes: int = 1,
        max_batch: int = 32,
    ) -> None:
        """`n_slots` counts the games of a round. `max_batch` serves only to estimate `full_bytes`."""
        if spec.pixels or not spec.discrete:
            raise UserError(
                f"whole episodes are replayed only of vectors and discrete actions, unlike {spec.name}'s"
            )
        n = self._n_agents = spec.n_agents
        sizes = (n * spec.obs_shape[0], spec.state_size, n * spec.n_actions, n, 1)
        self._fields = [slice(*span) for span in pairwise(accumulate(sizes, initial=0))]
        self._capacity, self._n_slots = capacity, n_slots
        self._max_rows = spec.max_steps + 1
        self._batch_shape = (max_batch * self._max_rows, sum(sizes))
        self._episode_words = self._max_rows * most_words(sum(sizes))
        affordable = max(max_bytes // _WORD_BYTES, min_episodes * self._episode_words)
        self._ring = Ring(min(capacity * self._episode_words, affordable))
        self._oldest = self._added = 0
        self._open_words_E = np.zeros(n_slots, np.int64)
        self._open_rows_E = np.zeros(n_slots, np.int64)
        self._warned, self._sampler = False, Sampler(capacity)

    # Allocated on first use, so that `full_bytes` can be asked of a buffer that the machine could not hold.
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
        words = self._ring.most_words + self._n_slots * self._episode_words + math.prod(self._batch_shape)
        return _WORD_BYTES * words + 32 * self._capacity

    def __len__(self) -> int:
        return self._added - self._oldest

    @property
    def n_added(self) -> int:
        """Episodes ever stored, those since dropped too."""
        return self._added

    def add(self, trajectory: Trajectory) -> None:
        action_TEN = trajectory.action_TEN
        fields = (
            trajectory.obs_TENO,
            trajectory.state_TES,
            trajectory.mask_TENA,
            # A forced action is kept as -1 less itself.
            np.where(action_TEN == trajectory.chosen_TEN, action_TEN, -1 - action_TEN),
            trajectory.reward_TEN.mean(axis=2),
        )
        opening_TE, closing_TE = trajectory.opening_TE, trajectory.closing_TE
        # Rows go in together where no episode opens or closes between them.
        cuts = np.flatnonzero((opening_TE[1:] | closing_TE[:-1]).any(axis=1)) + 1
        for start, stop in pairwise([0, *cuts.tolist(), len(opening_TE)]):
            # Whatever a slot holds when an episode opens was lost to a crash.
            self._open_words_E[opening_TE[start]] = self._open_rows_E[opening_TE[start]] = 0
            wanted_TE = ~trajectory.terminated_TE[start:stop]
            rows_TEW = np.concatenate(
                [field[start:stop].reshape(*wanted_TE.shape, -1) for field in fields],
                axis=2,
                dtype=np.float32,
            )
            if (rows_E := self._open_rows_E + wanted_TE.sum(axis=0)).max() > self._max_rows:
                raise UserError(
                    f"an episode ran past {self._max_rows - 1:,} steps, the most that the replay buffer has"
                    " room for; give the game's longest, or where to cut episodes, as --max-episode-steps"
                )
            for bits_EW, wanted_E in zip(rows_TEW.view(np.uint32), wanted_TE, strict=True):
                append_rows(bits_EW, wanted_E, self._open_EX, self._open_words_E)
            self._open_rows_E = rows_E
            for slot in np.flatnonzero(closing_TE[stop - 1] & ~opening_TE[stop - 1]):
                self._store(int(slot), truncated=wanted_TE[-1, slot])

    def _store(self, slot: int, truncated: bool) -> None:
        words = self._open_EX[slot, : self._open_words_E[slot]]
        if len(self) == self._capacity:
            self._drop_oldest()
        while len(self._ring) + len(words) > self._ring.most_words:
            self._drop_oldest()
            if not self._warned:
                self._warned = True
                _log.warning(
                    "the replay buffer's memory is full at %d of %d episodes; --replay-memory-mb raises it",
                    len(self),
                    self._capacity,
                )
        entry = (self._ring.end, len(words), self._open_rows_E[slot], truncated)
        self._ring.append(words)
        self._table[self._added % self._capacity] = entry
        self._sampler.renew(np.array(self._added % self._capacity), True)
        self._added += 1

    def _drop_oldest(self) -> None:
        self._sampler.renew(np.array(self._oldest % self._capacity), False)
        self._ring.drop(int(self._table[self._oldest % self._capacity, _WORDS]))
        self._oldest += 1

    def _draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Floats]:
        if not self._sampler.is_used:
            chosen_B = rng.choice(len(self), count, replace=count > len(self))
            return self._oldest + chosen_B, np.ones(count, np.float32)
        place_B, weight_B = self._sampler.draw(count, rng)
        return self._oldest + (place_B - self._oldest) % self._capacity, weight_B

    def prioritise(self, batch: EpisodeBatch, priority_R: Any) -> None:
        """An episode's priority is the mean of its rows'."""
        episode_R, priority_R = flat_pair(batch.episode_R, priority_R)
        kept_R, held = episode_R >= self._oldest, np.arange(self._oldest, self._added) % self._capacity
        self._sampler.hand_back(episode_R[kept_R] % self._capacity, priority_R[kept_R], held)

    def sample(self, batch_size: int, rng: np.random.Generator) -> EpisodeBatch:
        chosen_B, weight_B = self._draw(batch_size, rng)
        order_B = np.argsort(-self._table[chosen_B % self._capacity, _ROWS], kind="stable")
        episodes = self._table[chosen_B[order_B] % self._capacity]
        n_rows = int(episodes[:, _ROWS].sum())
        if n_rows > len(self._batch_RW):
            self._batch_RW = np.empty((batch_size * self._max_rows, self._batch_shape[1]), np.float32)
        rows_RW = self._batch_RW[:n_rows]
        episodes[:, _START] = self._ring.place_of(episodes[:, _START])
        first_row_T, previous_R, acted_R, place_R = _unpack(
            self._ring.words, episodes, rows_RW.view(np.uint32)
        )
        drawn_R = order_B[place_R]
        obs, state_RS, mask, action_RN, reward = (rows_RW[:, span] for span in self._fields)
        # The action in a row that did not act means nothing, and may not even be an index.
        action_RN = np.where(acted_R[:, None], action_RN, 0).astype(np.int64)
        return EpisodeBatch(
            first_row_T,
            previous_R,
            obs.reshape(n_rows, self._n_agents, -1),
            state_RS,
            mask.reshape(n_rows, self._n_agents, -1),
            np.maximum(action_RN, -1 - action_RN),
            reward[:, 0].copy(),
            acted_R,
            chosen_B[drawn_R],
            weight_B[drawn_R],
            action_RN < 0,
        )

    def snapshot(self) -> Snapshot:
        before_wrap, after_wrap = self._ring.held()
        return {
            "counts": np.array([self._oldest, self._added, self._ring.end]),
            "table": self._table[: self._added],
            "before_wrap": before_wrap,
            "after_wrap": after_wrap,
            "open": np.concatenate([x[:n] for x, n in zip(self._open_EX, self._open_words_E, strict=True)]),
            "open_words": self._open_words_E,
            "open_rows": self._open_rows_E,
            **self._sampler.snapshot(),
        }

    def restore(self, snapshot: Snapshot) -> None:
        self._oldest, self._added, end = snapshot["counts"].tolist()
        self._sampler.restore(snapshot)
        self._table[: self._added] = snapshot["table"]
        self._ring.refill([snapshot["before_wrap"], snapshot["after_wrap"]], end)
        self._open_words_E[:], self._open_rows_E[:] = snapshot["open_words"], snapshot["open_rows"]
        for slot, words in enumerate(np.split(snapshot["open"], np.cumsum(self._open_words_E)[:-1])):
            self._open_EX[slot, : len(words)] = words


class FixedEpisodes(EpisodeReplay):
    """A dataset's. They are read from it again whenever a run goes on, so no checkpoint holds them."""

    def snapshot(self) -> Snapshot:
        return self._sampler.snapshot()

    def restore(self, snapshot: Snapshot) -> None:
        self._sampler.restore(snapshot)
