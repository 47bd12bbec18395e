"""The two kinds of cluster that a run can take actors from: one of its own, or a lasting one."""

import os
import tempfile
import threading
import time
from pathlib import Path

from parl_apps.errors import RunError, UserError
from parl_apps.runtime.cluster.control import ask_master
from parl_apps.runtime.cluster.key import key_path, new_key, read_key
from parl_apps.runtime.cluster.launch import MAX_SLOTS, NodePlan, NodeProcess
from parl_apps.runtime.cluster.network import resolve

_LOG_TAIL_BYTES = 2000


class OwnCluster:
    """A master and a worker on loopback with a fresh key. They end with this process."""

    def __init__(self, slots: int) -> None:
        if slots > MAX_SLOTS:
            raise UserError(
                f"--actors {slots} is over the limit of {MAX_SLOTS} on one machine; see `cluster start`"
            )
        self.key = new_key()
        self._plan = NodePlan(self.key, slots, parent_pid=os.getpid())
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._node = NodeProcess(self._plan, self._log)
        self._address = ""
        self._closed = False
        self._starting, self._replacing = threading.Lock(), threading.Lock()

    def address(self) -> str:
        """The master's address, once it serves. A cluster that has died is started again."""
        with self._starting:
            with self._replacing:
                if self._closed:
                    raise RunError("the cluster is closed")
                if self._node.process.poll() is not None:
                    self._node, self._address = NodeProcess(self._plan, self._log), ""
            self._address = self._address or self._node.wait_until_serving()
            return self._address

    def last_words(self) -> str:
        """The end of what the cluster's processes wrote, for an error message."""
        with self._replacing:
            if self._closed:
                return ""
            start = max(0, os.fstat(self._log.fileno()).st_size - _LOG_TAIL_BYTES)
            tail = os.pread(self._log.fileno(), _LOG_TAIL_BYTES, start)
        return f"The cluster's log ends:\n{tail.decode(errors='replace').rstrip()}"

    def close(self) -> None:
        with self._replacing:
            self._closed = True
            self._node.stop()
            self._log.close()


class LastingCluster:
    """A cluster made by `cluster start`. Refuses at once if it cannot serve `slots` actors."""

    def __init__(self, address: str, key_file: str | Path | None, slots: int) -> None:
        self._address = resolve(address)
        self.key = read_key(key_path(key_file))
        status = ask_master(self._address, self.key)
        status.require_our_versions()
        if status.free < slots <= status.slots:
            time.sleep(1)  # a run that has just ended is still giving its slots back
            status = ask_master(self._address, self.key)
        if status.free < slots:
            raise UserError(
                f"--actors {slots} is more than the cluster at {address} has free: {status.free} of its "
                f"{status.slots} slots; ask for fewer, or add a machine with `cluster join`"
            )
        self.free_slots = status.free

    def address(self) -> str:
        return self._address

    def last_words(self) -> str:
        return "Each machine of the cluster keeps a log in ~/.parl-apps."

    def close(self) -> None:
        """It outlives the run."""
