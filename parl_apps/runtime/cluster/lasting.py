"""`cluster start`, `join`, `status` and `stop` as Python calls."""

import contextlib
import ipaddress
import os
import socket
import time
from dataclasses import dataclass
from pathlib import Path

from parl_apps.errors import RunError, UserError
from parl_apps.runtime.cluster.control import STOP, STOP_SECONDS, ClusterStatus, ask_master
from parl_apps.runtime.cluster.key import create_key_file, home_folder, key_path, read_key
from parl_apps.runtime.cluster.launch import MAX_SLOTS, NodePlan, NodeProcess
from parl_apps.runtime.cluster.network import LOOPBACK, resolve, resolve_host

USUAL_PORT = 8010


@dataclass(frozen=True)
class Machine:
    """This machine's share of a cluster. Ending the process `pid` ends that share and nothing else."""

    address: str
    slots: int
    log: Path | None
    _node: NodeProcess

    @property
    def pid(self) -> int:
        return self._node.process.pid

    def wait(self) -> None:
        """Until the cluster is stopped. An interrupt ends this machine's share."""
        try:
            if self._node.process.wait():
                raise RunError(f"this machine's share of the cluster at {self.address} ended from a fault")
        finally:
            self._node.stop()


def start_cluster(
    host: str = LOOPBACK,
    port: int = USUAL_PORT,
    slots: int | None = None,
    key_file: str | Path | None = None,
    foreground: bool = False,
) -> Machine:
    """Start a master, and a worker with `slots` (by default one a core). A missing key file is made.

    It outlives this process, unless `foreground` ties it to this process and its standard error.
    """
    slots = _checked_slots(slots, fewest=0)
    if not 0 <= port < 2**16:
        raise UserError(f"--port must be between 0 (any free port) and 65535; got {port}")
    host = resolve_host(host)
    if ipaddress.ip_address(host).is_unspecified:
        raise UserError("--host must be the one address at which the other machines reach this one")
    create_key_file(key_path(key_file))
    key = read_key(key_path(key_file))
    return _launch(NodePlan(key, slots, os.getpid() if foreground else None, host=host, port=port))


def join_cluster(
    address: str, slots: int | None = None, key_file: str | Path | None = None, foreground: bool = False
) -> Machine:
    """Add this machine's slots to a cluster. The other arguments are as for `start_cluster`."""
    slots = _checked_slots(slots, fewest=1)
    status = cluster_status(address, key_file)
    status.require_our_versions()
    key = read_key(key_path(key_file))
    return _launch(NodePlan(key, slots, os.getpid() if foreground else None, master=status.address))


def cluster_status(address: str, key_file: str | Path | None = None) -> ClusterStatus:
    """A cluster's workers, and how many of their slots are free."""
    return ask_master(resolve(address), read_key(key_path(key_file)))


def stop_cluster(address: str, key_file: str | Path | None = None) -> None:
    """End the cluster's processes on every machine that its master reaches, and wait until it is gone."""
    address, key = resolve(address), read_key(key_path(key_file))
    ask_master(address, key, STOP)
    deadline = time.monotonic() + 2 * STOP_SECONDS
    with contextlib.suppress(UserError):
        while ask_master(address, key).stopping:
            if time.monotonic() > deadline:
                raise RunError(f"the cluster at {address} was told to stop, but still answers")
            time.sleep(0.1)


def _checked_slots(slots: int | None, fewest: int) -> int:
    if slots is None:
        return min(os.cpu_count() or 1, MAX_SLOTS)
    if not fewest <= slots <= MAX_SLOTS:
        raise UserError(f"--slots must be between {fewest} and {MAX_SLOTS}; got {slots}")
    return slots


def _launch(plan: NodePlan) -> Machine:
    log = None
    if plan.parent_pid:
        node = NodeProcess(plan, None)
    else:
        home_folder().mkdir(mode=0o700, exist_ok=True)
        # Machines often share a home folder.
        log = home_folder() / f"{socket.gethostname()}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"
        with log.open("ab") as file:
            node = NodeProcess(plan, file)
    try:
        return Machine(node.wait_until_serving(), plan.slots, log, node)
    except RunError as error:
        raise RunError(f"{error}; see {log or 'the lines above'}") from None
    except BaseException:
        node.stop()
        raise
