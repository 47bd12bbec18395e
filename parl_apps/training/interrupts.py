"""Ctrl-C and SIGTERM, held back to moments at which the run's state is whole."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class StopRequested(KeyboardInterrupt):
    """Raised only where a checkpoint may be taken."""

    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.signal_number = signal_number


class Interrupts:
    def __init__(self) -> None:
        self._pending: int | None = None
        self._allowed = False

    @contextmanager
    def held_back(self) -> Iterator[None]:
        """Signals that follow the first are ignored too: schedulers and shells often send two."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        before = {number: signal.signal(number, self._receive) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """For waiting, and for work that leaves the run's state alone."""
        self._allowed = True
        try:
            self.check()
            yield
        finally:
            self._allowed = False

    def check(self) -> None:
        if self._pending is not None:
            self._allowed = False
            raise StopRequested(self._pending)

    def _receive(self, signal_number: int, frame: FrameType | None) -> None:
        self._pending = signal_number
        if self._allowed:
            self.check()
