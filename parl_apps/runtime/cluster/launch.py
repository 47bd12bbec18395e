"""Starting a node, and hearing how that went."""

import contextlib
import json
import os
import select
import subprocess
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO

from parl_apps.errors import RunError, UserError
from parl_apps.runtime.cluster.network import LOOPBACK
from parl_apps.runtime.tuning import one_thread_variables

MAX_SLOTS = 256
_START_SECONDS = 120
_STOP_SECONDS = 1.5


@dataclass(frozen=True)
class NodePlan:
    key: str = field(repr=False)
    slots: int
    parent_pid: int | None
    """The node ends with this process; with None it lasts."""
    master: str = ""
    """The cluster to join. Without one the node runs a master on `host` and `port` (0: any free one)."""
    host: str = LOOPBACK
    port: int = 0


class NodeProcess:
    """A node, started at once in a session of its own so that the terminal's Ctrl-C does not reach it."""

    def __init__(self, plan: NodePlan, log: IO[bytes] | None) -> None:
        # Actors must be able to import whatever this process can.
        import_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        self.process = subprocess.Popen(
            [sys.executable, "-m", "parl_apps.runtime.cluster.node"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
            cwd="/",
            env={**os.environ, **one_thread_variables(), "PYTHONPATH": import_path},
            start_new_session=True,
        )
        assert self.process.stdin
        # The key goes through a pipe, since other users can read a process's arguments.
        with self.process.stdin as pipe, contextlib.suppress(BrokenPipeError):
            pipe.write(json.dumps(asdict(plan)).encode() + b"\n")

    def wait_until_serving(self) -> str:
        """The master's address. Call it once."""
        assert self.process.stdout
        with self.process.stdout as pipe:
            waiting = select.poll()
            waiting.register(pipe, select.POLLIN)
            outcome = json.loads((waiting.poll(_START_SECONDS * 1000) and pipe.readline()) or "{}")
        if "address" in outcome:
            return outcome["address"]
        self.stop()
        raise UserError(outcome["refusal"]) if outcome else RunError("xparl did not start")

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
