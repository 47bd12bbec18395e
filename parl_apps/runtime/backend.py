"""The one way to import Paddle and PARL: `from parl_apps.runtime.backend import paddle, parl`."""

import importlib
import logging
import os
import signal
import sys
import threading
import warnings
from functools import partial
from typing import Any

from parl_apps.runtime.parl_import import import_parl
from parl_apps.runtime.signals import postponed
from parl_apps.runtime.tuning import tune_process

__all__ = ["paddle", "parl"]


class _SigtermKeeper:
    """Early in its import Paddle takes SIGTERM, to print a C++ stack trace. This takes it back at once."""

    def __init__(self) -> None:
        self._handler = signal.getsignal(signal.SIGTERM)
        self._wrapped = False

    def find_spec(self, *_: Any) -> None:
        """Asked at each of Paddle's own imports, so also just before it calls `init_glog`."""
        core: Any = sys.modules.get("paddle.base.core")
        if not self._wrapped and (init_glog := getattr(core, "init_glog", None)):
            core.init_glog = partial(self._start_log, init_glog, core)
            self._wrapped = True

    def _start_log(self, init_glog: Any, core: Any, name: str) -> None:
        init_glog(name)
        self.take_back(core)

    def take_back(self, paddle: Any) -> None:
        paddle.disable_signal_handler()
        if self._handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._handler)


def _import_paddle() -> Any:
    os.environ.setdefault("GLOG_minloglevel", "2")
    is_users_own = "paddle" in sys.modules
    keeper: Any = _SigtermKeeper()
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about ccache and other things that only Paddle's developers need
        sys.meta_path.insert(0, keeper)
        try:
            paddle = importlib.import_module("paddle")
        finally:
            sys.meta_path.remove(keeper)
    # Paddle configures the root logger, which would print every library's INFO lines.
    root.handlers = handlers
    root.setLevel(level)
    keeper.take_back(paddle)
    if not is_users_own:  # A GPU build would begin on the GPU, before `select_device` has looked at the card.
        paddle.set_device("cpu")
    return paddle


def _import_parl_on_paddle() -> Any:
    parl = import_parl()
    core = importlib.import_module("parl.core.paddle")
    parl.Model, parl.Algorithm, parl.Agent = core.Model, core.Algorithm, core.Agent
    importlib.import_module("parl.algorithms")
    return parl


tune_process()
with postponed():  # Paddle reports an interrupted import as a broken installation
    paddle: Any = _import_paddle()
    parl: Any = _import_parl_on_paddle()
