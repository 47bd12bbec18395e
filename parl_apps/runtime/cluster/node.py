"""One machine's share of a cluster: a process that forks xparl's master, worker and jobs, and watches them.

It imports PARL once and has no threads, so forking is safe and takes milliseconds. `launch` starts it.
"""

import contextlib
import json
import logging
import mmap
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from parl_apps.errors import UserError
from parl_apps.runtime.cluster import roles
from parl_apps.runtime.cluster.launch import NodePlan

_TURN_SECONDS = 0.1
_log = logging.getLogger(__name__)

# Is told the node's process groups whenever they change. When the node ends, even by SIGKILL, the pipe
# closes, and it kills the groups and removes the scratch folder.
_JANITOR = """
while read -r line; do groups=$line; done
kill -KILL $groups
rm -rf "$0" || { sleep 0.5; rm -rf "$0"; }
"""


@dataclass
class _Job:
    pulse: Any
    scratch: Path
    last_tick: float = 0.0
    silent_seconds: float = 0.0


class Node:
    def __init__(self, plan: NodePlan) -> None:
        self._plan = plan
        self._master_address = plan.master
        self._master_pid = self._worker_pid = 0
        self._jobs: dict[int, _Job] = {}
        self._news, self._news_inlet = Pipe(duplex=False)
        self._running, self._wants_worker = True, True
        self._announced = self._told_to_stop = False
        self._scratch = Path(tempfile.mkdtemp(prefix="parl-apps-"))
        self._janitor = self._start_janitor()

    def run(self) -> bool:
        """Whether it ended because it was told to, rather than from a fault."""
        plan = self._plan
        signal.signal(signal.SIGTERM, lambda *_: self._tell("stop", ""))
        try:
            if plan.master:
                self._start_worker()
            else:
                self._master_pid = self._fork(roles.run_master, plan.key, plan.host, plan.port, self._tell)
            while self._running and plan.parent_pid in (None, os.getppid()):
                self._turn()
        finally:
            for pid in self._children():
                _kill_group(pid)
            for pid in self._children():
                os.waitpid(pid, 0)
            self._master_pid = self._worker_pid = 0
            self._jobs.clear()
            self._brief_janitor()
            self._janitor.communicate()
        return self._told_to_stop

    def _turn(self) -> None:
        began = time.monotonic()
        if self._news.poll(_TURN_SECONDS):
            self._hear(*self._news.recv())
        self._reap()
        # A turn that took long means that the machine slept or stalled, which is no job's fault.
        self._kill_hung_jobs(min(time.monotonic() - began, 3 * _TURN_SECONDS))
        if self._janitor.poll() is not None:
            self._janitor = self._start_janitor()
            self._brief_janitor()

    def _tell(self, kind: str, detail: str) -> None:
        self._news_inlet.send((kind, detail))

    def _hear(self, kind: str, detail: str) -> None:
        if kind == "job":
            self._start_job(detail)
        elif kind == "listening" and self._plan.slots:
            self._master_address = detail
            self._start_worker()
        elif kind in ("listening", "joined"):
            _log.info("serving the cluster at %s with %d slots", detail, self._plan.slots)
            self._announce(address=detail)
        elif kind == "refused":
            _log.error("%s", detail)
            self._announce(refusal=detail)
            self._running = False
        elif kind == "dismissed" and self._master_pid:
            self._wants_worker = False  # the master stays on to dismiss the other machines' workers
        else:
            self._running, self._told_to_stop = False, True

    def _announce(self, **outcome: str) -> None:
        """Tell the process that launched us how the start went."""
        if not self._announced:
            self._announced = True
            print(json.dumps(outcome), flush=True)

    def _start_worker(self) -> None:
        plan = self._plan
        self._worker_pid = self._fork(
            roles.run_worker, plan.key, self._master_address, plan.slots, self._tell
        )

    def _start_job(self, worker_address: str) -> None:
        job = _Job(memoryview(mmap.mmap(-1, 16)).cast("d"), Path(tempfile.mkdtemp(dir=self._scratch)))
        job.pulse[1] = float("inf")
        self._jobs[self._fork(roles.run_job, self._plan.key, worker_address, job.pulse, job.scratch)] = job

    def _fork(self, role: Callable[..., None], *args: Any) -> int:
        """Run `role` in a process group of its own, so that a game dies with the job that started it."""
        if pid := os.fork():
            with contextlib.suppress(ProcessLookupError):
                os.setpgid(pid, pid)
            self._brief_janitor(pid)
            return pid
        try:
            os.setpgid(0, 0)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            with contextlib.suppress(OSError):  # the name that `top` shows, on Linux
                Path("/proc/self/comm").write_text(role.__name__.replace("run_", "xparl-"))
            os.close(self._janitor_inlet)
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            role(*args)
        except UserError as error:
            self._tell("refused", str(error))
        except BaseException:
            _log.exception("%s failed", role.__name__)
        finally:
            os._exit(1)

    def _reap(self) -> None:
        for pid in self._children():
            reaped, status = os.waitpid(pid, os.WNOHANG)
            if not reaped:
                continue
            _kill_group(pid)
            while self._news.poll():  # its last words may say that the end was meant
                self._hear(*self._news.recv())
            if pid == self._master_pid:
                if self._running:
                    _log.error("the master died with status %d", os.waitstatus_to_exitcode(status))
                self._master_pid, self._running = 0, False
            elif pid == self._worker_pid:
                self._replace_worker()
            else:
                shutil.rmtree(self._jobs.pop(pid).scratch, ignore_errors=True)
            self._brief_janitor()

    def _replace_worker(self) -> None:
        self._worker_pid = 0
        for pid in self._jobs:
            _kill_group(pid)
        self._running = self._running and self._announced  # one that cannot even start is not tried again
        if self._running and self._wants_worker:
            time.sleep(_TURN_SECONDS)
            self._start_worker()

    def _kill_hung_jobs(self, seconds_passed: float) -> None:
        for pid, job in self._jobs.items():
            last_tick, allowed_seconds = job.pulse
            job.silent_seconds = job.silent_seconds + seconds_passed if last_tick == job.last_tick else 0.0
            job.last_tick = last_tick
            if job.silent_seconds > allowed_seconds:
                _log.warning(
                    "actor %d gave no sign of progress for %g s, and is killed", pid, allowed_seconds
                )
                os.kill(pid, signal.SIGUSR1)
                time.sleep(_TURN_SECONDS)
                _kill_group(pid)
                job.silent_seconds = 0.0

    def _children(self) -> list[int]:
        return [pid for pid in (self._master_pid, self._worker_pid, *self._jobs) if pid]

    def _start_janitor(self) -> subprocess.Popen:
        janitor = subprocess.Popen(
            ["/bin/sh", "-c", _JANITOR, self._scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert janitor.stdin
        self._janitor_inlet = janitor.stdin.fileno()
        return janitor

    def _brief_janitor(self, *newcomers: int) -> None:
        groups = " ".join(f"-{pid}" for pid in (*self._children(), *newcomers))
        with contextlib.suppress(BrokenPipeError):  # the next turn replaces it
            os.write(self._janitor_inlet, f"{groups}\n".encode())


def _kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    sys.exit(0 if Node(NodePlan(**json.loads(sys.stdin.readline()))).run() else 1)
