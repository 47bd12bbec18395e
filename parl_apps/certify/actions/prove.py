"""Searching every start with one budget after another, here or on actors."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from parl_apps.certify.actions import checks
from parl_apps.certify.actions.plan import SearchPlan
from parl_apps.certify.actions.search import Found, Search, Strayed, Way
from parl_apps.certify.return_bounds import clopper_pearson
from parl_apps.nets.threads import n_threads
from parl_apps.policies.evaluate import Progress
from parl_apps.policies.opponents import open_game
from parl_apps.rollout.pool import Pool, open_pool
from parl_apps.runs.certificate import Point, Result, Start, Stop
from parl_apps.wrappers.crew import Crew

_STARTS_AT_ONCE = {0: 128, 1: 16}
"""By the budget; beyond, one start keeps every slot busy. The number of actors must not change the pieces."""
_AUDITED_SLOTS, _AUDITED_OF_OURS, _AUDITED_OF_OTHERS = 16, 16, 128
_ROUNDS_AHEAD, _LEAST_SLOTS_A_THREAD = 3, 64
_log = logging.getLogger(__name__)


class Searcher:
    """An actor's worker."""

    def __init__(self, plan: SearchPlan, way: Way, threads: int) -> None:
        self._plan, self._way, self._audited_slots = plan, way, min(way.slots, _AUDITED_SLOTS)
        self._env: Any = open_game(plan.game, way.slots)
        self._never_restored = open_game(plan.game, self._audited_slots)
        self._policy = plan.recipe.build(self._env)
        threads = min(threads, way.slots // _LEAST_SLOTS_A_THREAD)
        if threads > 1 and hasattr(self._env, "battles"):
            self._env.battles.spread = Crew(threads, way.slots)

    def __call__(self, request: tuple[list[int], int, float]) -> Found:
        plan, (seeds, budget, deadline) = self._plan, request
        search = Search(plan, self._way, self._env, self._policy, seeds, budget)
        try:
            found = search.run(deadline, _AUDITED_OF_OURS if plan.is_vouched_for else _AUDITED_OF_OTHERS)
            if lines := [*found.losses.values(), *found.sample]:
                checks.check_lines_repeat(plan, self._never_restored, self._audited_slots, lines)
        except Strayed:
            raise checks.strayed(plan, self._way) from None
        found.sample.clear()
        return found

    def close(self) -> None:
        with closing(self._env), closing(self._never_restored):
            pass


def _each_piece(
    pool: Pool, pieces: list[list[int]], seeds: list[int], budget: int, deadline: float
) -> Iterator[tuple[list[int], Found]]:
    """Rounds are sent ahead, so that no actor waits for a slower one."""
    sent: deque[list[list[int]]] = deque()
    for first in range(0, len(pieces) + _ROUNDS_AHEAD * pool.size, pool.size):
        if (coming := pieces[first : first + pool.size]) and time.time() <= deadline:
            pool.submit([([seeds[start] for start in piece], budget, deadline) for piece in coming])
            sent.append(coming)
        if sent and first >= _ROUNDS_AHEAD * pool.size:
            yield from zip(sent.popleft(), pool.gather(), strict=True)


class _Tally:
    def __init__(self, plan: SearchPlan) -> None:
        self._plan, self.seeds = plan, plan.seeds
        self.starts = [Start(seed=seed) for seed in self.seeds]
        self.nodes = self.n_cut = 0

    def safe_within(self, budget: int) -> list[int]:
        return [index for index, start in enumerate(self.starts) if start.safe_within >= budget]

    def note(self, piece: list[int], budget: int, found: Found) -> None:
        self.nodes += found.nodes
        self.n_cut += found.outcomes.count("nodes")
        for place, (index, outcome) in enumerate(zip(piece, found.outcomes, strict=True)):
            seed = self.seeds[index]
            if outcome == "lost":
                forced = list(found.losses[place].forced)
                self.starts[index] = Start(seed=seed, outcome="lost", safe_within=budget - 1, forced=forced)
            elif outcome == "safe":
                is_done = budget == self._plan.settings.budget
                self.starts[index] = Start(
                    seed=seed, outcome="safe" if is_done else "unfinished", safe_within=budget
                )

    def result(self, way: Way, *, interrupted: bool) -> Result:
        settings, starts = self._plan.settings, self.starts
        stop: Stop | None = None
        if unfinished := [start for start in starts if start.outcome == "unfinished"]:
            stop = "interrupt" if interrupted else "nodes" if self.n_cut == len(unfinished) else "time"
        safe = len(self.safe_within(settings.budget))
        rate = float(clopper_pearson(np.array(safe), len(starts), settings.conf_bound))
        all_played = all(start.safe_within >= 0 for start in unfinished)
        return Result(
            sigma=0,
            samples=len(starts),
            curves={"win_rate": [Point(epsilon=settings.budget + 1, value=rate)]},
            unattacked=len(self.safe_within(0)) / len(starts) if all_played else None,
            stopped_by=stop,
            nodes=self.nodes,
            starts=starts,
            in_batches=way.slots > 1,
        )


def search_starts(plan: SearchPlan, way: Way, progress: Progress | None) -> tuple[Result, bool]:
    """Also returns whether Ctrl-C ended the work.

    A smaller budget costs a sliver of the next, and each losing line then forces as few actions as any.
    """
    settings, tally, interrupted = plan.settings, _Tally(plan), False
    actors, cluster = (settings.actors, settings.cluster) if plan.is_vouched_for else (0, None)
    if actors < settings.actors:
        _log.warning("A game or a policy of your own is searched in this process, so the actors go unused")
    worker, deadline = (
        partial(Searcher, plan, way, 1 if actors else n_threads()),
        time.time() + plan.max_seconds,
    )
    try:
        with open_pool(worker, actors, cluster, settings.key_file) as pool:
            for budget in range(settings.budget + 1):
                left, size, done, safe = tally.safe_within(budget - 1), _STARTS_AT_ONCE.get(budget, 1), 0, 0
                pieces = [left[first : first + size] for first in range(0, len(left), size)]
                for piece, found in _each_piece(pool, pieces, tally.seeds, budget, deadline):
                    tally.note(piece, budget, found)
                    done, safe = done + len(piece), safe + found.outcomes.count("safe")
                    if progress:
                        progress(done, len(left), f"starts with a budget of {budget}: {safe:,} safe")
    except KeyboardInterrupt:
        interrupted = True
    return tally.result(way, interrupted=interrupted), interrupted
