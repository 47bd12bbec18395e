"""The signals that ask a command to stop, and how a program takes them. Light, so that it loads first."""

import _thread
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from errno import EIO, EPIPE
from types import FrameType
from typing import Any, TextIO

Handler = Callable[[int, FrameType | None], None]
_ALWAYS = (signal.SIGINT, signal.SIGTERM)
# A closed terminal, Ctrl-\, and the warnings that schedulers and limits give before they kill.
_OTHERS = (signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU)
STOP_SIGNALS = (*_ALWAYS, *_OTHERS)
_SECONDS_BETWEEN_REMINDERS = 0.5


class StopRequested(KeyboardInterrupt):
    """A stop signal came. In a run, it is raised only where a checkpoint may be taken."""

    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.signal_number = signal_number


@contextmanager
def handled_by(handler: Handler) -> Iterator[None]:
    """Give `handler` the stop signals, but not those that `nohup` or the calling program has a use for."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    ours = (signal.SIG_DFL, signal.getsignal(signal.SIGTERM))
    free = [n for n in _OTHERS if signal.getsignal(n) in ours and signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, handler) for number in (*_ALWAYS, *free)}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)


@contextmanager
def postponed() -> Iterator[None]:
    """For work that an exception would wreck. A stop signal takes effect when it is over."""
    received: list[int] = []
    try:
        with handled_by(lambda number, frame: received.append(number)):
            yield
    finally:
        if received:
            _deliver(received[0])


def _deliver(number: int) -> None:
    # SIGPIPE itself has to stay ignored, for the sake of sockets.
    handler = signal.getsignal(signal.SIGTERM)
    if number == signal.SIGPIPE and callable(handler):
        handler(number, None)
    else:
        signal.raise_signal(number)


def _is_stopping() -> bool:
    error = sys.exc_info()[1]
    while error is not None and not isinstance(error, StopRequested):
        error = error.__context__
    return error is not None


class _Output:
    """Standard output or error. When its reader goes, the rest is discarded and the command stops."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._watched():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._watched():
            self._stream.flush()

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (EPIPE, EIO):
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            if threading.current_thread() is not threading.main_thread():
                os.kill(os.getpid(), signal.SIGTERM)
            elif error.errno == EPIPE:
                _deliver(signal.SIGPIPE)
            else:
                _deliver(signal.SIGHUP)


def run_program(main: Callable[[], int]) -> int:
    """Run `main` as the whole of this process. A stop at any moment ends it quietly, with 128 + signal."""
    received: list[int] = []
    over = False

    def remind() -> None:
        """Finalisers and imports swallow exceptions, so the request is repeated until it is heeded."""
        while True:
            time.sleep(_SECONDS_BETWEEN_REMINDERS)
            os.kill(os.getpid(), signal.SIGTERM)

    def stop(number: int, frame: FrameType | None) -> None:
        if over:
            return
        if not received:
            received.append(number)
            _thread.start_new_thread(remind, ())  # `threading` takes locks that this thread may hold
        if not _is_stopping():
            raise StopRequested(received[0])

    def show_unless_stop(unraisable: Any) -> None:
        if not isinstance(unraisable.exc_value, StopRequested):
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = show_unless_stop
    sys.stdout, sys.stderr = (stream and _Output(stream) for stream in (sys.stdout, sys.stderr))
    try:
        for number in STOP_SIGNALS:
            if number in _ALWAYS or signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, stop)
        status = main()
        if sys.stdout:
            sys.stdout.flush()
        over = True
    except BaseException as error:
        over = True
        # A library may have turned the stop into an error of its own.
        if not received and not isinstance(error, KeyboardInterrupt):
            raise
        status = 128 + getattr(error, "signal_number", received[0] if received else signal.SIGINT)
    for number in STOP_SIGNALS:  # Python puts the default back for its own handlers as it shuts down
        signal.signal(number, signal.SIG_IGN)
    return status
