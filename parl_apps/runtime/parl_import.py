"""Imports PARL 2.2.1 on a current stack, quickly, silently and without Paddle.

No file of PARL is edited and no other library is patched. Instead, a few of PARL's modules get stand-ins
from their own `import` statements; the rest of the process keeps the real modules.
"""

import builtins
import functools
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from parl_apps.errors import UserError

PARL_VERSION = "2.2.1"
BUNDLED = Path(__file__).resolve().parents[1] / "_bundled"


class Overlay:
    """`original` with some attributes replaced, for those who hold the overlay."""

    def __init__(self, original: Any, **replaced: Any) -> None:
        self.__dict__.update(replaced, _original=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


class _ImportedOnUse:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self._module), name)


_ANSWERED_PROBE = SimpleNamespace(
    Manager=lambda: SimpleNamespace(
        dict=lambda: {"_HAS_PADDLE": True, "_HAS_FLUID": False, "_HAS_TORCH": False}
    ),
    Process=lambda target, args: SimpleNamespace(start=lambda: None, join=lambda: None),
)

# PARL's module -> the name it imports -> what it gets. None means "not installed".
_STAND_INS: dict[str, dict[str, Any]] = {
    # The cluster's processes need no Paddle; `backend` adds Model, Algorithm and Agent.
    "parl": {"os": Overlay(os, environ={"XPARL_igonre_core": "true"})},
    # A PARL_BACKEND meant for another project would select PyTorch's algorithms.
    "parl.algorithms": {"os": Overlay(os, environ={})},
    # The logger prints argv on import, and writes parl_debug.log if DEBUG is set.
    "parl.utils.logger": dict.fromkeys(("os", "os.path"), Overlay(os, environ={"XPARL": "True"})),
    # A probe forks a process to import Paddle and PyTorch: it takes seconds and fixes the start method.
    "parl.utils.utils": {"multiprocessing": _ANSWERED_PROBE},
    # scipy.signal takes seconds to import, for one helper.
    "parl.utils.rl_utils": {"scipy.signal": SimpleNamespace(signal=_ImportedOnUse("scipy.signal"))},
    # PARL would serialise with a pyarrow interface that no longer exists.
    "parl.remote.communication": {"pyarrow": None},
    # setuptools no longer has pkg_resources, which PARL needs only to compare versions of pyarrow.
    "parl.remote.utils": {"pkg_resources": SimpleNamespace(), "pyarrow": None},
    # Only xparl's GPU workers need NVIDIA's library, and actors play on the CPU.
    "parl.remote.worker": {"pynvml": _ImportedOnUse("pynvml")},
    # Its generated gRPC code fails on current protobuf; `cluster.heartbeat` takes its place.
    "parl.remote.grpc_heartbeat": dict.fromkeys(
        ("parl.remote.grpc_heartbeat.heartbeat_client", "parl.remote.grpc_heartbeat.heartbeat_server"),
        SimpleNamespace(HeartbeatClientThread=None, HeartbeatServerThread=None, HeartbeatServerProcess=None),
    ),
    # The job script expects to be run from its own folder, where this empty workaround lies.
    "parl.remote.job": {"compatible_trick": SimpleNamespace()},
}


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        stand_ins = _STAND_INS[self.name]

        def import_for_parl(name: str, *args: Any, **kwargs: Any) -> Any:
            if name not in stand_ins:
                return builtins.__import__(name, *args, **kwargs)
            if stand_ins[name] is None:
                raise ModuleNotFoundError(f"{name} is hidden from PARL", name=name)
            return stand_ins[name]

        vars(module)["__builtins__"] = {**vars(builtins), "__import__": import_for_parl}
        super().exec_module(module)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in _STAND_INS:
            return None
        spec = PathFinder.find_spec(name, path or [str(BUNDLED), *sys.path])
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


@functools.cache
def import_parl() -> Any:
    """The `parl` package, from the copy bundled with ours if there is one."""
    sys.meta_path.insert(0, _Finder)
    parl = importlib.import_module("parl")
    if parl.__version__ != PARL_VERSION:
        raise UserError(f"found PARL {parl.__version__}, but need {PARL_VERSION}; install parl-apps again")
    # PARL logs to standard output, which belongs to the command's result.
    logging.getLogger("PARL").handlers = [logging.NullHandler()]
    return parl
