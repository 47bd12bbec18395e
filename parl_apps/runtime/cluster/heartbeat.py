"""xparl's two heartbeat roles, on ZeroMQ's own pings.

xparl's gRPC heartbeats are open to anyone, die with the fork that starts them on current grpcio, and are
answered in Python, so a process that compiles for a while looks dead. A `Watch` on a `Beacon` has none of
these faults, and notices a killed process at once.
"""

import threading
from collections.abc import Callable
from typing import Any

import zmq

from parl_apps.runtime.cluster.network import Network


class Thread(threading.Thread):
    def setDaemon(self, daemonic: bool) -> None:
        """xparl calls this, which Python deprecates with a warning."""
        self.daemon = daemonic


class Beacon(Thread):
    """A port that stays open while this process is well. ZeroMQ serves it, so the thread has no work."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self._socket = network.socket(zmq.ROUTER)
        self._address = f"{network.host}:{self._socket.bind_to_random_port('tcp://*')}"

    def get_address(self) -> str:
        return self._address

    def set_host_pid(self, pid: int) -> None:
        """xparl has a job watch its worker's process; here the node ends the jobs of a dead worker."""


class Watch(Thread):
    """Calls `on_loss(*args)` when the port at `address` closes or stops answering."""

    def __init__(self, network: Network, address: str, on_loss: Callable[..., Any], args: tuple = ()) -> None:
        super().__init__(daemon=True)
        self._network, self._address, self._on_loss, self._loss_args = network, address, on_loss, args

    def run(self) -> None:
        with self._network.socket(zmq.DEALER) as link:
            link.connect(f"tcp://{self._address}")
            link.wait_for_loss(None)
        self._on_loss(*self._loss_args)
