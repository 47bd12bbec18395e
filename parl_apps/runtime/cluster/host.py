"""The object that lives on an xparl job: it builds a worker and serves its requests under the watchdog."""

import contextlib
import logging
import os
import pickle
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import cloudpickle

from parl_apps.errors import UserError
from parl_apps.runtime import watchdog

BUILD_SECONDS = 600
"""For building a worker, and again for all the importing and compiling that it does later."""
_GLANCE_SECONDS = 0.2
_COMPILERS = ("importlib.", "numba.core.")


@dataclass
class Reply:
    """Plain data, since an exception of the worker's might not survive pickling."""

    result: bytes = b""
    user_error: str | None = None
    traceback: str | None = None
    warnings: list[tuple[str, int, str]] = field(default_factory=list)
    """Logger, level and message of what the worker logged."""


class Host(logging.Handler):
    def __init__(self, working_directory: str) -> None:
        super().__init__(logging.WARNING)
        self._worker: Any = None
        self._reply = Reply()
        with contextlib.suppress(OSError):  # another machine need not have the learner's folder
            os.chdir(working_directory)
        logging.getLogger("parl_apps").addHandler(self)
        logging.getLogger().setLevel(logging.WARNING)
        threading.Thread(target=_tick_while_compiling, daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        self._reply.warnings.append((record.name, record.levelno, record.getMessage()))

    def build(self, factory: bytes) -> Reply:
        def work() -> None:
            with watchdog.patience(BUILD_SECONDS):
                self._worker = pickle.loads(factory)()

        return self._attempt(work)

    def serve(self, request: bytes) -> Reply:
        return self._attempt(lambda: self._worker(pickle.loads(request)))

    def retire(self) -> Reply:
        return self._attempt(getattr(self._worker, "close", lambda: None))

    def _attempt(self, work: Callable[[], Any]) -> Reply:
        reply = self._reply = Reply()
        try:
            with watchdog.watched():
                reply.result = cloudpickle.dumps(work())
        except UserError as error:
            reply.user_error = str(error)
        except (Exception, SystemExit):
            reply.traceback = traceback.format_exc().rstrip()
        return reply


def _tick_while_compiling() -> None:
    """An import or a Numba compilation cannot tick, may come in any request, and can be slow."""
    main = threading.main_thread().ident or 0
    excused_seconds = 0.0
    while excused_seconds < BUILD_SECONDS:
        time.sleep(_GLANCE_SECONDS)
        frames = traceback.walk_stack(sys._current_frames()[main])
        if any(frame.f_globals.get("__name__", "").startswith(_COMPILERS) for frame, _ in frames):
            watchdog.tick()
            excused_seconds += _GLANCE_SECONDS
