"""xparl's modules, adapted. Each adaptation rebinds a name inside PARL and nothing outside it."""

import contextlib
import importlib
import os
import queue
import signal
import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import cloudpickle
import zmq

from parl_apps.runtime.cluster.heartbeat import Beacon, Thread, Watch
from parl_apps.runtime.cluster.network import Network
from parl_apps.runtime.parl_import import Overlay, import_parl


class Current(threading.local):
    """What xparl keeps in globals. Set on `current` it holds for one thread, so that a learner can use
    several clusters; set on the class, for a whole process of the cluster."""

    network: Network
    client: Any


current = Current()


def _context() -> Network:
    return current.network


_context.instance = _context  # type: ignore[attr-defined]


def _watch(
    heartbeat_server_addr: str,
    heartbeat_exit_callback_func: Callable[..., Any],
    exit_func_args: tuple = (),
    client_id: str = "",
) -> Watch:
    return Watch(current.network, heartbeat_server_addr, heartbeat_exit_callback_func, exit_func_args)


_REBOUND: dict[str, Any] = {
    # xparl listens on every interface, and unpickles what anyone sends.
    "zmq": Overlay(zmq, Context=_context),
    # It finds its address by routing to a public server, and finds none on loopback.
    "get_ip_address": lambda: current.network.host,
    # See `heartbeat`.
    "HeartbeatServerThread": lambda heartbeat_exit_callback_func: Beacon(current.network),
    "HeartbeatClientThread": _watch,
    "threading": Overlay(threading, Thread=Thread),
    # Every process would leave a folder in ~/.parl_data for ever, and an actor's output would go there.
    "logger": Overlay(import_parl().utils.logger, set_dir=lambda folder: None),
    "redirect_output_to_file": lambda stdout, stderr: contextlib.nullcontext(),
    # A class would be sent by writing a cut copy of its source file beside it, which fails in a package.
    "dump_remote_class": lambda cls: cloudpickle.dumps([True, cls]),
    # One client a process would tie every actor's fate to one socket, and allow only one cluster.
    "get_global_client": lambda: current.client,
    # With no heartbeat process there is nothing to share, and multiprocessing would fix its start method.
    "mp": SimpleNamespace(Queue=queue.Queue, Value=lambda kind, value: SimpleNamespace(value=value)),
}


def adapted(name: str) -> Any:
    """The module `parl.remote.<name>`, ready for use."""
    module = importlib.import_module(f"parl.remote.{name}")
    vars(module).update({name: value for name, value in _REBOUND.items() if name in vars(module)})
    return module


# A job that is stopped, or whose game handles SIGTERM, would outlive its slot.
adapted("status").os = Overlay(os, kill=lambda pid, _: os.kill(pid, signal.SIGKILL))
