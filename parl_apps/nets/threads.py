"""Spreading an update's kernels over the cores.

Work is cut by its size alone and sums are taken in the pieces' order, so neither the number of cores nor
timing changes a result. Idle threads sleep, and the caller does whatever no helper has begun.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.errors import UserError

THREADS_VARIABLE = "PARL_APPS_THREADS"
MOST_PIECES = 8
LEAST_WORK = 2**24
"""Multiply-adds in a piece. A smaller one gains too little to be worth waking a thread."""
_LEAST_STREAMS = 48  # with fewer rows in a step, the products that sum over them are too shallow to be quick
Result = TypeVar("Result")


def n_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def n_threads() -> int:
    if given := os.environ.get(THREADS_VARIABLE):
        if not (given.strip().isdecimal() and int(given)):
            raise UserError(f"{THREADS_VARIABLE} must be a whole number from 1 up, but is {given!r}")
        return min(int(given), MOST_PIECES)
    return min(n_cores(), MOST_PIECES)


@cache
def _helpers() -> ThreadPoolExecutor | None:
    return ThreadPoolExecutor(n_threads() - 1) if n_threads() > 1 else None


os.register_at_fork(after_in_child=_helpers.cache_clear)  # a child inherits the pool, but not its threads


def side_by_side(
    job: Callable[[Any], Result], pieces: Sequence[Any], work: float = LEAST_WORK
) -> list[Result]:
    """`job` on each piece, of about `work` multiply-adds. It must leave Paddle alone."""
    if len(pieces) < 2 or work < LEAST_WORK or (helpers := _helpers()) is None:
        return [job(piece) for piece in pieces]
    offered = {}
    with suppress(RuntimeError):  # the pool closes with the main thread, which this one may outlive
        for i in range(1, len(pieces)):
            offered[i] = helpers.submit(job, pieces[i])
    done = {i: job(piece) for i, piece in enumerate(pieces) if i not in offered or offered[i].cancel()}
    return [done[i] if i in done else offered[i].result() for i in range(len(pieces))]


def _n_pieces(work: int, most: int) -> int:
    """A power of two, which most machines' cores divide."""
    return 1 << max(1, min(work // LEAST_WORK, most, MOST_PIECES)).bit_length() - 1


def row_spans(n_rows: int, work_per_row: int) -> list[slice]:
    count = _n_pieces(n_rows * work_per_row, n_rows // _LEAST_STREAMS)
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


def stream_spans(first_row_T: Array, work_per_row: int, team: int = 1) -> list[tuple[int, int]]:
    """Packed episodes in groups of about equally many rows. A stream is one place in every step.

    No cut parts a `team` of streams.
    """
    n_streams, n_rows = int(first_row_T[1]), int(first_row_T[-1])
    if (count := _n_pieces(n_rows * work_per_row, n_streams // team // _LEAST_STREAMS)) == 1:
        return [(0, n_streams)]
    length_S = np.searchsorted(first_row_T[:-1] - first_row_T[1:], -np.arange(n_streams))
    cuts = np.searchsorted(length_S.cumsum(), np.arange(1, count) * n_rows / count) + 1
    return list(pairwise([0, *(-(-cuts // team) * team).tolist(), n_streams]))


def summed(pieces: Sequence[Sequence[Floats]]) -> Sequence[Floats]:
    """The first piece's arrays, with the other pieces' added."""
    for piece in pieces[1:]:
        for total, part in zip(pieces[0], piece, strict=True):
            total += part
    return pieces[0]
