"""The three kinds of xparl process. A node forks them; each runs until it is killed or of no more use."""

import contextlib
import faulthandler
import json
import logging
import math
import os
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import zmq

from parl_apps.errors import UserError
from parl_apps.runtime import watchdog
from parl_apps.runtime.cluster.control import DESCRIBE, STOP, STOP_SECONDS, ask_master, versions
from parl_apps.runtime.cluster.network import Network, own_host_towards
from parl_apps.runtime.cluster.xparl import Current, adapted
from parl_apps.runtime.parl_import import Overlay

Tell = Callable[[str, str], None]
"""Sends the node a kind of news and its detail."""

REJOIN_SECONDS = 300
_POLL_SECONDS = 0.5
_LAST_ANSWER_MS = 2000
_log = logging.getLogger(__name__)
_master, _worker, _job = adapted("master"), adapted("worker"), adapted("job")


class _Master(_master.Master):  # type: ignore[name-defined]
    """Also answers `control`'s questions, and outlives a message that it cannot handle."""

    def __init__(self, port: int) -> None:
        super().__init__(port)
        self.client_socket: Any
        self._socket = self.client_socket
        self._stop_at = math.inf
        self.address = self._socket.last_endpoint.decode().removeprefix("tcp://")

    def serve(self) -> None:
        """Once asked to stop, it stays until its workers have heard so; they would await its return."""
        while self._stop_at == math.inf or (
            self.worker_manager.worker_hostname and time.monotonic() < self._stop_at
        ):
            if self._socket.poll(100):
                self._answer(self._socket.recv_multipart())
        # Its last answer is still queued, and would die with it. Who has read it asks again, and so says so.
        self._socket.poll(_LAST_ANSWER_MS)

    def _answer(self, message: list[bytes]) -> None:
        if message[0] == STOP:
            self._stop_at = min(self._stop_at, time.monotonic() + STOP_SECONDS)
        if message[0] in (DESCRIBE, STOP):
            self._socket.send(json.dumps(self._describe()).encode())
            return
        self.client_socket = Overlay(self._socket, recv_multipart=lambda: message)
        try:
            self._receive_message()
        except Exception:  # xparl's books raise on late news from a worker that it has dropped
            _log.exception("the master could not handle %r", message[0])
            with contextlib.suppress(zmq.ZMQError):  # it may have replied already
                self._socket.send(b"")

    def _describe(self) -> dict[str, Any]:
        books = self.worker_manager
        workers = [
            {
                "address": address,
                "hostname": socket.gethostname() if name == "Master" else name.rpartition(":")[0],
                "slots": books.get_total_cpu(address),
                "free": books.get_vacant_cpu(address),
            }
            for address, name in books.worker_hostname.copy().items()
        ]
        return {"versions": versions(), "workers": workers, "stopping": self._stop_at < math.inf}


class _Worker(_worker.Worker):  # type: ignore[name-defined]
    def _create_log_server(self, port: int | None) -> tuple[None, str]:
        """xparl's log server would show actors' output to anyone."""
        self.reply_log_server_socket.close()
        # A job that died before it reported would be awaited for ever.
        self.reply_job_socket.rcvtimeo = 30_000
        return None, ""

    def _update_worker_status_to_master(self) -> None:
        """These reports only feed xparl's web monitor, which is not run."""


def run_master(key: str, host: str, port: int, tell: Tell) -> None:
    Current.network = Network(key, host)
    try:
        master = _Master(port)
    except zmq.ZMQError as error:
        raise UserError(f"cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}") from None
    tell("listening", master.address)
    master.serve()
    tell("stop", "")


def run_worker(key: str, master: str, slots: int, tell: Tell) -> None:
    """Returns when the cluster is stopped. After any fault the process ends, and the node starts another."""
    _wait_for_master(master, key)
    threading.excepthook = lambda crash: _restart(f"{crash.exc_value!r} in one of its threads")
    Current.network = Network(key, own_host_towards(master))
    # xparl would start a new Python for each job. The node forks them: no wait, and their memory is shared.
    _worker.mp = SimpleNamespace(
        Queue=lambda: SimpleNamespace(put=lambda command: tell("job", command[-3])),
        Process=lambda target, args: SimpleNamespace(start=lambda: None),
    )
    worker = _Worker(master, slots)
    tell("joined", master)
    while True:
        try:
            status = ask_master(master, key)
        except UserError:
            _restart("the master is lost")
        if status.stopping:
            return tell("dismissed", "")
        if all(known.address != worker.master_heartbeat_address for known in status.workers):
            _restart("the master has dropped it")
        time.sleep(_POLL_SECONDS)


def _wait_for_master(master: str, key: str) -> None:
    give_up_at = time.monotonic() + REJOIN_SECONDS
    while True:
        try:
            status = ask_master(master, key)
            break
        except UserError:
            if time.monotonic() > give_up_at:
                raise
            time.sleep(_POLL_SECONDS)
    status.require_our_versions()


def _restart(reason: str) -> None:
    _log.warning("the worker starts afresh: %s", reason)
    os._exit(1)


def run_job(key: str, worker: str, pulse: Any, scratch: Path) -> None:
    os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, all_threads=False, chain=True)  # say where it hangs, then die
    watchdog.report_to(pulse)
    Current.network = Network(key, worker.partition(":")[0])
    _job.Job(worker, "")
