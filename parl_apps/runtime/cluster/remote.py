"""The learner's end of one xparl actor."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cloudpickle
import zmq

from parl_apps.errors import UserError
from parl_apps.runtime.cluster.heartbeat import Beacon
from parl_apps.runtime.cluster.host import Host, Reply
from parl_apps.runtime.cluster.network import Network, own_host_towards
from parl_apps.runtime.cluster.xparl import adapted, current

_client, _wrapper = adapted("client"), adapted("remote_wrapper")
_FAREWELL_SECONDS = 1.0


class NoSlot(Exception):
    """The cluster gave us no job."""


class ActorLost(Exception):
    """The job ended or was cut off before it answered."""


class _Client(_client.Client):  # type: ignore[name-defined]
    def _create_heartbeat_server(self) -> None:
        """A job watches this beacon, and ends when it goes."""
        self._beacon = Beacon(current.network)
        self.job_heartbeat_server_addr = self._beacon.get_address()

    def _update_job_status(self, dead_job_queue: object) -> None:
        """A lost job shows on its own socket."""

    def _update_client_status_to_master(self) -> None:
        """These reports only feed xparl's web monitor, which is not run."""

    def read_local_files(self, distributed_files: object) -> bytes:
        """xparl would send every Python file that lies beside the script."""
        return cloudpickle.dumps({"python_files": {}, "other_files": {}, "empty_subfolders": set()})


class RemoteActor(_wrapper.RemoteWrapper):  # type: ignore[name-defined]
    """xparl's proxy for a `Host`. It never waits for a lost job, nor long after `closing` is set."""

    def __init__(self, closing: threading.Event) -> None:
        self._closing = closing
        super().__init__(str(Path.cwd()), _xparl_remote_class=Host)

    def call(self, method: str, *args: bytes) -> Reply:
        try:
            return self.get_remote_attr(method)(*args)
        except (zmq.ZMQError, _wrapper.RemoteError) as error:
            raise ActorLost from error

    def request_resource(self, client: _Client, max_memory: None, n_gpu: int) -> Any:
        """xparl would ask for five minutes."""
        return client.submit_job(max_memory, n_gpu, self.job_is_alive)

    def _receive_from_remote_instance(self, method: str) -> list[bytes]:
        give_up_at = time.monotonic() + (_FAREWELL_SECONDS if method == "retire" else 0)
        while not self.job_socket.wait_for_reply():
            if self._closing.is_set() and time.monotonic() > give_up_at:
                raise ActorLost
        return self.job_socket.recv_multipart()

    def __del__(self) -> None:
        """xparl would use the socket from whichever thread collects the proxy."""


@contextlib.contextmanager
def remote_actor(address: str, key: str, closing: threading.Event) -> Iterator[RemoteActor]:
    """A job of the cluster, for the calling thread alone. Leaving the block ends it and frees its slot."""
    try:
        network = Network(key, own_host_towards(address))
    except UserError as error:
        raise NoSlot(str(error)) from None
    with network:
        current.network = network
        try:
            current.client = _Client(address, os.getpid())
            actor = RemoteActor(closing)
        except Exception as error:  # xparl raises bare Exceptions for a master that does not answer
            raise NoSlot(f"the cluster at {address} gave no actor ({error!r})") from error
        yield actor
