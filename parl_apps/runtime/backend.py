"""The one way to import Paddle and PARL: `from parl_apps.runtime.backend import paddle, parl`."""

import importlib
import logging
import os
import signal
import threading
import warnings
from typing import Any

from parl_apps.runtime.parl_import import import_parl
from parl_apps.runtime.tuning import tune_process

__all__ = ["paddle", "parl"]


def _import_paddle() -> Any:
    os.environ.setdefault("GLOG_minloglevel", "2")
    on_sigterm = signal.getsignal(signal.SIGTERM)
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about ccache and other things that only Paddle's developers need
        paddle = importlib.import_module("paddle")
    # Paddle configures the root logger, which would print every library's INFO lines.
    root.handlers = handlers
    root.setLevel(level)
    # It takes over SIGTERM to print a C++ stack trace, which would defeat "save, then exit".
    paddle.disable_signal_handler()
    if on_sigterm is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_sigterm)
    return paddle


def _import_parl_on_paddle() -> Any:
    parl = import_parl()
    core = importlib.import_module("parl.core.paddle")
    parl.Model, parl.Algorithm, parl.Agent = core.Model, core.Algorithm, core.Agent
    importlib.import_module("parl.algorithms")
    return parl


tune_process()
paddle: Any = _import_paddle()
parl: Any = _import_parl_on_paddle()
