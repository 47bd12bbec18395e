"""What we ask a master beyond xparl's own messages. These are JSON, so any version can read them."""

import json
import sys
from dataclasses import dataclass

import numpy as np
import zmq

import parl_apps
from parl_apps.errors import UserError
from parl_apps.runtime.cluster.network import LINK_TIMEOUT_SECONDS, LOOPBACK, Network

DESCRIBE, STOP = b"[PARL_APPS_DESCRIBE]", b"[PARL_APPS_STOP]"
STOP_SECONDS = 10
"""How long a master that is told to stop waits for its workers to go."""


@dataclass(frozen=True)
class WorkerStatus:
    address: str
    hostname: str
    slots: int
    free: int


@dataclass(frozen=True)
class ClusterStatus:
    address: str
    versions: dict[str, str]
    workers: list[WorkerStatus]
    stopping: bool

    @property
    def slots(self) -> int:
        return sum(worker.slots for worker in self.workers)

    @property
    def free(self) -> int:
        return sum(worker.free for worker in self.workers)

    def require_our_versions(self) -> None:
        for name, ours in versions().items():
            if (theirs := self.versions.get(name)) != ours:
                raise UserError(
                    f"the cluster at {self.address} runs {name} {theirs}, but this is {name} {ours}; "
                    "use the same version on every machine"
                )


def versions() -> dict[str, str]:
    """What must agree for one machine to read another's pickles."""
    return {
        "parl-apps": parl_apps.__version__,
        "Python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "NumPy": np.__version__.partition(".")[0],
    }


def ask_master(address: str, key: str, question: bytes = DESCRIBE) -> ClusterStatus:
    """The cluster's status; a `UserError` if its master does not answer to this key."""
    with Network(key, LOOPBACK) as network:
        master = network.socket(zmq.REQ)
        master.handshake_ivl = LINK_TIMEOUT_SECONDS * 1000  # a frozen master still accepts connections
        master.connect(f"tcp://{address}")
        master.send(question)
        try:
            answer = json.loads(master.recv_multipart()[0])
        except zmq.Again:
            if master.loss == "dropped":
                raise UserError(
                    f"{address} closed the connection; is it a cluster, and is this its key file?"
                ) from None
            raise UserError(f"no cluster answers at {address}; `cluster start` starts one") from None
    workers = [WorkerStatus(**worker) for worker in answer["workers"]]
    return ClusterStatus(address, answer["versions"], workers, answer["stopping"])
