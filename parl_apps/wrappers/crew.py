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
        *self._theirs, self._own = (
            slice(n_slots * i // n_threads, n_slots * (i + 1) // n_threads) for i in range(n_threads)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Crew, (self._n_threads, self._n_slots)

    def _start(self) -> None:
        self._inboxes: list[SimpleQueue] = [SimpleQueue() for _ in self._theirs]
        self._dismiss, self._pid = weakref.finalize(self, _dismiss, self._inboxes), os.getpid()
        for inbox in self._inboxes:
            threading.Thread(target=_serve, args=(inbox,), name="games", daemon=True).start()

    def __call__(self, job: Callable[[slice], None]) -> None:
        if self._pid != os.getpid():  # A forked child inherits no threads.
            self._start()
        outcomes: SimpleQueue = SimpleQueue()
        for inbox, slots in zip(self._inboxes, self._theirs, strict=True):
            inbox.put((job, slots, outcomes))
        try:
            job(self._own)
        finally:
            errors = [outcomes.get() for _ in self._inboxes]
        for error in filter(None, errors):
            raise error

    def close(self) -> None:
        if self._pid == os.getpid():
            self._dismiss()
            self._pid = -1
