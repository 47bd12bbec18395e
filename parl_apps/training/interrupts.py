"""Stop signals, held back to moments at which the run's state is whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from parl_apps.runtime.signals import StopRequested, handled_by

__all__ = ["Interrupts", "StopRequested"]


class Interrupts:
    def __init__(self) -> None:
        self._pending: int | None = None
        self._allowed = self._raised = False

    @contextmanager
    def held_back(self) -> Iterator[None]:
        """Signals that follow the first are ignored too: schedulers and shells often send two."""
        with handled_by(self._receive):
            yield
        if not self._raised:
            self.check()

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """For waiting, and for work that leaves the run's state alone."""
        self._allowed = True
        try:
            self.check()
            yield
        except Exception:
            self.check()  # a library may have turned the stop into an error of its own
            raise
        finally:
            self._allowed = False

    def check(self) -> None:
        if self._pending is not None:
            self._allowed, self._raised = False, True
            raise StopRequested(self._pending)

    def _receive(self, signal_number: int, frame: FrameType | None) -> None:
        self._pending = self._pending or signal_number
        if self._allowed:
            self.check()
