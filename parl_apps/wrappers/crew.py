"""Threads that share out a batch of games."""

import os
import threading
import weakref
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any


def _serve(inbox: SimpleQueue) -> None:
    while (task := inbox.get()) is not None:
        job, slots, outcomes = task
        try:
            outcomes.put(job(slots))
        except Exception as error:
            outcomes.put(error)
        del task, job  # which would keep the games alive


def _dismiss(inboxes: list[SimpleQueue]) -> None:
    for inbox in inboxes:
        inbox.put(None)


class Crew:
    """A `Spread` over the caller and its helpers. An executor's futures would cost a tenth of a step."""

    def __init__(self, n_threads: int, n_slots: int) -> None:
        self._n_threads, self._n_slots, self._pid = n_threads, n_slots, -1
        self._n_theirs = n_slots - n_slots // n_threads
        """The first so many slots are the helpers'."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Crew, (self._n_threads, self._n_slots)

    def _start(self) -> None:
        self._inboxes: list[SimpleQueue] = [SimpleQueue() for _ in range(self._n_threads - 1)]
        self._dismiss, self._pid = weakref.finalize(self, _dismiss, self._inboxes), os.getpid()
        for inbox in self._inboxes:
            threading.Thread(target=_serve, args=(inbox,), name="games", daemon=True).start()

    def __call__(self, job: Callable[[slice], None]) -> None:
        if self._pid != os.getpid():  # A forked child inherits no threads.
            self._start()
        outcomes: SimpleQueue = SimpleQueue()
        n_theirs, n_helpers = self._n_theirs, len(self._inboxes)
        for i, inbox in enumerate(self._inboxes):
            inbox.put((job, slice(n_theirs * i // n_helpers, n_theirs * (i + 1) // n_helpers), outcomes))
        try:
            job(slice(n_theirs, self._n_slots))
        finally:
            self._rebalance(must_wait=outcomes.qsize() < n_helpers)
            errors = [outcomes.get() for _ in self._inboxes]
        for error in filter(None, errors):
            raise error

    def _rebalance(self, *, must_wait: bool) -> None:
        """Helpers start late, and a caller that sleeps wakes late, so it should usually end last."""
        change = (-2 if must_wait else 1) * max(1, self._n_slots // 256)
        self._n_theirs = min(max(self._n_theirs + change, self._n_threads - 1), self._n_slots - 1)

    def close(self) -> None:
        if self._pid == os.getpid():
            self._dismiss()
            self._pid = -1
