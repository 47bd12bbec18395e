"""Playing every way to force a few actions. docs/certification-proofs.md, section 7, has the proof.

A *line* is an episode with its forced actions. After the last of them, and while it has budget left, it
leaves a *fork* at each step, from which a new line begins for each way to force actions in that step.
"""

import heapq
import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from parl_apps.certify.actions.plan import SearchPlan
from parl_apps.envs.contract import Array, Flags, Floats, Policy, Snapshot, Step
from parl_apps.runtime.watchdog import tick
from parl_apps.threats.forcing import force, forcible
from parl_apps.threats.lines import Forced, as_table, due

MOST_MERGING_BYTES = 2**27
"""Of the states that are remembered for merging. Forgetting them only costs time."""
_ENTRY_BYTES = 512
_IDLE_SHARE = 1 / 8
"""Restoring copies every slot, so it waits until so many are idle."""


class Strayed(Exception):
    """The same seed and forced actions were played in two ways."""


@dataclass(frozen=True)
class Way:
    """How lines may be played, as `checks.py` has found."""

    slots: int
    by_snapshots: bool
    """Otherwise each line is played from its start, and none are merged."""


@dataclass(frozen=True)
class Ending:
    """How a line ended, which playing it again must repeat."""

    won: bool
    length: int
    returns: bytes
    observations: bytes


@dataclass(frozen=True)
class Line:
    seed: int
    forced: Forced
    ending: Ending


@dataclass
class Found:
    """Of each start: `safe`, `lost`, or the flag that cut its search short."""

    outcomes: list[str]
    losses: dict[int, Line] = field(default_factory=dict)
    sample: list[Line] = field(default_factory=list)
    """Of the lines that were won."""
    nodes: int = 0


@dataclass(frozen=True)
class _Fork:
    """A line just before a step."""

    start: int
    steps: int
    ways: Iterator[Forced]
    """The new lines that are still to be played."""
    obs_NO: Array
    chosen_N: Array
    saved: tuple[Snapshot, Floats, Array] | None
    """The game, the memory and the return."""


def ways_to_force(forcible_NA: Flags, steps: int, earlier: Forced, most: int) -> Iterator[Forced]:
    """`earlier`, and then from one to `most` agents forced in this step."""
    options = [
        [(steps, agent, action) for action, is_open in enumerate(row) if is_open]
        for agent, row in enumerate(forcible_NA.tolist())
        if any(row)
    ]
    for count in range(1, min(most, len(options)) + 1):
        for of_each_agent in itertools.combinations(options, count):
            for now in itertools.product(*of_each_agent):
                yield (*earlier, *now)


def splits_by_slot(snapshot: Snapshot, n_slots: int) -> bool:
    """Whether each array holds one slot after another, so that a slot's part can be moved to any other."""
    return all(
        array.shape[:1] == (n_slots,) or (array.ndim == 1 and array.size % n_slots == 0)
        for array in snapshot.values()
    )


def _by_slot(snapshot: Snapshot, n_slots: int) -> Snapshot:
    return {name: array.reshape(n_slots, array.size // n_slots) for name, array in snapshot.items()}


class Search:
    """From several starts at once, so that the slots stay busy."""

    _step: Step

    def __init__(
        self, plan: SearchPlan, way: Way, env: Any, policy: Policy, seeds: Sequence[int], budget: int
    ) -> None:
        self._plan, self._way, self._env, self._policy, self._budget = plan, way, env, policy, budget
        self._seed_S, self._unbegun = np.array(seeds, np.uint64), list(range(len(seeds)))[::-1]
        self._open_S, self._nodes_S = np.ones(len(seeds), bool), np.zeros(len(seeds), np.int64)
        self._found = Found(["safe"] * len(seeds))
        self._forks: list[tuple[int, int, int, _Fork]] = []
        """Those with the least budget left go first, which bounds their number."""
        self._order = itertools.count()
        self._seen: set[tuple] = set()
        self._rng, self._sampled_share = np.random.default_rng(seeds[0]), 1.0

        spec, n_slots = plan.spec, way.slots
        self._busy_E = np.zeros(n_slots, bool)
        self._start_E, self._steps_E = np.zeros((2, n_slots), np.int64)
        self._forked_at_E = np.zeros(n_slots, np.int64)
        """The step of a line's last forced action, or -1."""
        self._table_EK3 = as_table([()] * n_slots, budget)
        self._memory_ENM = np.zeros((n_slots, spec.n_agents, policy.memory_size), np.float32)
        self._return_EN = np.zeros((n_slots, spec.n_agents))
        self._forks_obs_ENO = np.zeros((n_slots, spec.n_agents, *spec.obs_shape), np.float32)
        self._forks_chosen_EN = np.zeros((n_slots, spec.n_agents), np.int64)

    def run(self, deadline: float, most_sampled: int) -> Found:
        """`deadline` is by the calendar's clock, which all actors share."""
        while self._fill():
            if time.time() > deadline:
                waiting = [*self._unbegun, *(fork.start for *_, fork in self._forks)]
                for start in {*waiting, *self._start_E[self._busy_E].tolist()}:
                    self._close(start, "time")
                break
            tick()
            self._advance()
            if len(sample := self._found.sample) > most_sampled:
                sample[:] = itertools.compress(sample, self._rng.random(len(sample)) < 0.5)
                self._sampled_share /= 2
        self._found.nodes = int(self._nodes_S.sum())
        return self._found

    def _close(self, start: int, outcome: str) -> None:
        if self._open_S[start]:
            self._open_S[start], self._found.outcomes[start] = False, outcome
            self._busy_E &= self._start_E != start

    def _fill(self) -> bool:
        """Begins new lines in idle slots. Returns whether any line is being played."""
        idle_R = np.flatnonzero(~self._busy_E)
        if len(idle_R) < _IDLE_SHARE * len(self._busy_E):
            return True
        afresh_E, restored = np.zeros_like(self._busy_E), []
        while len(idle_R) and self._forks:
            fork = self._forks[0][-1]
            lines = list(itertools.islice(fork.ways, len(idle_R) if self._open_S[fork.start] else 0))
            if not lines:
                heapq.heappop(self._forks)
                continue
            slot_R, idle_R = idle_R[: len(lines)], idle_R[len(lines) :]
            self._begin(slot_R, fork.start, lines, fork.steps)
            self._forks_obs_ENO[slot_R], self._forks_chosen_EN[slot_R] = fork.obs_NO, fork.chosen_N
            if fork.saved:
                snapshot, self._memory_ENM[slot_R], self._return_EN[slot_R] = fork.saved
                self._steps_E[slot_R] = fork.steps
                restored.append((slot_R, snapshot))
            else:
                afresh_E[slot_R] = True
        while len(idle_R) and self._unbegun:
            self._begin(idle_R[:1], self._unbegun.pop(), [()], -1)
            afresh_E[idle_R[0]], idle_R = True, idle_R[1:]
        if restored:
            self._restore(restored)
        if afresh_E.any():
            self._memory_ENM[afresh_E] = self._return_EN[afresh_E] = self._steps_E[afresh_E] = 0
            self._step = self._env.reset(afresh_E, self._seed_S[self._start_E])
        return bool(self._busy_E.any())

    def _begin(self, slot_R: Array, start: int, lines: Sequence[Forced], forked_at: int) -> None:
        self._busy_E[slot_R], self._start_E[slot_R], self._forked_at_E[slot_R] = True, start, forked_at
        self._table_EK3[slot_R] = as_table(lines, self._budget)

    def _restore(self, restored: list[tuple[Array, Snapshot]]) -> None:
        if self._way.slots == 1:
            self._step = self._env.restore(restored[0][1])
            return
        snapshot = self._env.snapshot()
        for name, array_EX in _by_slot(snapshot, self._way.slots).items():
            for slot_R, saved in restored:
                array_EX[slot_R] = saved[name]
        self._step = self._env.restore(snapshot)

    def _advance(self) -> None:
        """An idle slot may play on, unforced and unheeded."""
        step, busy_E, steps_E = self._step, self._busy_E, self._steps_E
        left_E = (self._table_EK3[..., 0] < 0).sum(axis=1)
        forking_R = np.flatnonzero(busy_E & (left_E > 0) & (steps_E > self._forked_at_E))
        memory_FNM = self._memory_ENM[forking_R]  # A policy may write into the memory that it is given.
        chosen_EN, next_ENM = self._policy.act(step, self._memory_ENM, self._rng)
        at_fork_R = np.flatnonzero(busy_E & (steps_E == self._forked_at_E))
        if not (
            np.array_equal(chosen_EN[at_fork_R], self._forks_chosen_EN[at_fork_R])
            and np.array_equal(step.obs_ENO[at_fork_R], self._forks_obs_ENO[at_fork_R])
        ):
            raise Strayed
        if len(forking_R):
            self._leave_forks(forking_R, left_E, memory_FNM, chosen_EN)

        forced_EN = due(self._table_EK3, np.where(busy_E, steps_E, -2), step.mask_ENA)
        action_EN, self._memory_ENM = force(self._policy, chosen_EN, next_ENM, forced_EN)
        self._step = step = self._env.step(action_EN)
        self._return_EN += step.reward_EN
        steps_E += 1
        self._nodes_S += np.bincount(self._start_E[busy_E], minlength=len(self._nodes_S))
        if len(ended_R := np.flatnonzero(busy_E & step.done_E)):
            self._end(ended_R)
        for start in np.flatnonzero(self._nodes_S > self._plan.max_nodes).tolist():
            self._close(start, "nodes")

    def _forced(self, slot: int) -> Forced:
        return tuple((at, agent, action) for at, agent, action in self._table_EK3[slot].tolist() if at >= 0)

    def _leave_forks(self, slot_F: Array, left_E: Array, memory_FNM: Floats, chosen_EN: Array) -> None:
        step, n_slots = self._step, self._way.slots
        snapshot = self._env.snapshot() if self._way.by_snapshots else {}
        rows = _by_slot(snapshot, n_slots)
        forcible_FNA = forcible(step.mask_ENA[slot_F], chosen_EN[slot_F])
        for slot, memory_NM, forcible_NA in zip(slot_F.tolist(), memory_FNM, forcible_FNA, strict=True):
            start, steps, left = int(self._start_E[slot]), int(self._steps_E[slot]), int(left_E[slot])
            saved = None
            if self._way.by_snapshots:
                own = snapshot if n_slots == 1 else {name: row[slot].copy() for name, row in rows.items()}
                saved = own, memory_NM.copy(), self._return_EN[slot].copy()
                # Only lines that have forced something can meet.
                if left < self._budget and self._was_seen(start, steps, left, saved):
                    self._busy_E[slot] = False
                    continue
            ways = ways_to_force(forcible_NA.copy(), steps, self._forced(slot), left)
            fork = _Fork(start, steps, ways, step.obs_ENO[slot].copy(), chosen_EN[slot].copy(), saved)
            heapq.heappush(self._forks, (left, start, -next(self._order), fork))

    def _was_seen(self, start: int, steps: int, left: int, saved: tuple[Snapshot, Floats, Array]) -> bool:
        """Whole contents are compared, and no checksums."""
        snapshot, memory_NM, return_N = saved
        arrays = [*snapshot.values(), memory_NM, *[return_N] * (self._plan.settings.win_return is not None)]
        key = (start, steps, left, *(array.tobytes() for array in arrays))
        if key in self._seen:
            return True
        if len(self._seen) * (_ENTRY_BYTES + sum(array.nbytes for array in arrays)) > MOST_MERGING_BYTES:
            self._seen.clear()
        self._seen.add(key)
        return False

    def _end(self, slot_R: Array) -> None:
        if (self._steps_E[slot_R] <= self._forked_at_E[slot_R]).any():
            raise Strayed
        self._busy_E[slot_R] = False
        won_R = self._plan.won(self._step, slot_R, self._return_EN[slot_R])
        kept_R = ~won_R | (self._rng.random(len(slot_R)) < self._sampled_share)
        for slot, won in zip(slot_R[kept_R].tolist(), won_R[kept_R].tolist(), strict=True):
            start = int(self._start_E[slot])
            seen = self._return_EN[slot].tobytes(), self._step.obs_ENO[slot].tobytes()
            ending = Ending(won, int(self._steps_E[slot]), *seen)
            line = Line(int(self._seed_S[start]), self._forced(slot), ending)
            if won:
                self._found.sample.append(line)
            elif self._open_S[start]:
                self._found.losses[start] = line
                self._close(start, "lost")
