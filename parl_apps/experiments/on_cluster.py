"""A whole training as an xparl job: the sweep's end, which brings each new checkpoint home."""

import logging
import pickle
import queue
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle

from parl_apps.errors import RunError, UserError
from parl_apps.experiments.run_process import SECONDS_TO_SAVE
from parl_apps.experiments.schedule import TURN_SECONDS, Job, Training
from parl_apps.experiments.visiting_run import CHUNK_BYTES, SUMMARY, News, VisitingRun, files_of
from parl_apps.runs.files import whole_file
from parl_apps.runtime.cluster.control import ClusterStatus, ask_master
from parl_apps.runtime.cluster.key import key_path, read_key
from parl_apps.runtime.cluster.network import resolve
from parl_apps.runtime.cluster.remote import ActorLost, NoSlot, RemoteActor, remote_actor

GIVE_UP_SECONDS = 60.0
"""The cluster is lost when it has had no master or no machine for this long."""
MOST_LOSSES = 5
"""Of one run's machine, with no checkpoint between them."""
_log = logging.getLogger(__name__)


class Cluster:
    def __init__(self, address: str, key_file: str | Path | None) -> None:
        """Refuses one that cannot serve."""
        self.address, self.key = resolve(address), read_key(key_path(key_file))
        status = ask_master(self.address, self.key)
        status.require_our_versions()
        if not status.slots:
            raise UserError(f"the cluster at {address} has no slots; add a machine with `cluster join`")
        self.slots, self._last_seen = status.slots, time.monotonic()
        self._trainings: list[_RemoteTraining] = []

    def _status(self) -> ClusterStatus | None:
        with suppress(UserError):
            if (status := ask_master(self.address, self.key)).slots:
                self._last_seen = time.monotonic()
                return status
        return None

    def start(self, job: Job, running: Collection[Job]) -> Training | None:
        """The master is asked each time, so a machine that joins is put to work."""
        self._trainings = [each for each in self._trainings if not each.has_ended()]
        n_seeking = sum(not each.has_slot for each in self._trainings)
        status = self._status()
        if status is None and self.is_lost:
            raise RunError(f"the cluster at {self.address} is lost")
        if status is None or status.free <= n_seeking:
            return None
        self._trainings.append(_RemoteTraining(self, job))
        return self._trainings[-1]

    def has_free_slot(self) -> bool:
        return bool((status := self._status()) and status.free)

    @property
    def is_lost(self) -> bool:
        if any(each.has_slot for each in self._trainings):
            self._last_seen = time.monotonic()
        return time.monotonic() - self._last_seen > GIVE_UP_SECONDS


class _RemoteTraining:
    """A thread that sees one run to its end, on one machine after another if need be."""

    def __init__(self, cluster: Cluster, job: Job) -> None:
        self._cluster, self._job, self._orders = cluster, job, job.orders
        self.has_slot, self._losses = False, 0
        self._rows: list[dict[str, float]] = []
        self._words: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._failure: str | None = "stopped"
        self._stopping, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=job.name, daemon=True)
        self._thread.start()

    def has_ended(self) -> bool:
        return not self._thread.is_alive()

    def rows(self) -> list[dict[str, float]]:
        return self._rows

    def new_words(self) -> str:
        return "".join(self._words.get() for _ in range(self._words.qsize()))

    def failure(self) -> str | None:
        return self._failure

    def ask_to_stop(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        self._thread.join(SECONDS_TO_SAVE)
        self._closing.set()

    def _run(self) -> None:
        try:
            with self._job.run.locked():
                while not self._stopping.is_set() and not self._try_a_machine():
                    if self._losses == MOST_LOSSES:
                        raise RunError(f"its machine was lost {MOST_LOSSES} times in a row")
                    if self._cluster.is_lost:
                        raise RunError(f"the cluster at {self._cluster.address} is lost")
                    self._stopping.wait(2 * TURN_SECONDS)
        except Exception as error:  # this run's failure, and no other's
            self._failure = str(error).strip().rpartition("\n")[2] or repr(error)

    def _try_a_machine(self) -> bool:
        """Whether the run came to an end there."""
        if not self._cluster.has_free_slot():
            return False
        try:
            with remote_actor(self._cluster.address, self._cluster.key, self._closing) as remote:
                self.has_slot = True
                self._visit(remote)
        except NoSlot:
            return False
        except ActorLost:
            self._losses += 1
            _log.warning("%s lost its machine, and goes on from its last checkpoint", self._job.name)
            return False
        finally:
            self.has_slot = False
        return True

    def _visit(self, remote: RemoteActor) -> None:
        folder = self._job.run.path
        _answer(remote.call("build", cloudpickle.dumps(VisitingRun)))
        for name in files_of(folder):
            with (folder / name).open("rb") as file:
                for _ in range(0, (folder / name).stat().st_size + 1, CHUNK_BYTES):
                    _ask(remote, "append", name, file.read(CHUNK_BYTES))
        _ask(remote, "start", self._job.name, self._orders, str(folder))
        was_asked_to_stop = False
        while True:
            if self._stopping.is_set() and not was_asked_to_stop:
                was_asked_to_stop = True
                _ask(remote, "ask_to_stop")
            news: News = _ask(remote, "look")
            self._rows = news.last_rows
            if news.words:
                self._words.put(news.words)
            self._bring_home(remote, news)
            if news.has_ended:
                self._failure = news.failure
                return
            time.sleep(TURN_SECONDS)

    def _bring_home(self, remote: RemoteActor, news: News) -> None:
        run = self._job.run
        run.check_in_place()
        if SUMMARY in news.gone:
            run.summary.unlink(missing_ok=True)
        for name, size in news.changed.items():
            with whole_file(run.path / name) as file:
                for start in range(0, size, CHUNK_BYTES):
                    file.write(_ask(remote, "read", name, min(CHUNK_BYTES, size - start)))
        for name in news.gone:
            (run.path / name).unlink(missing_ok=True)
        self._losses *= not news.changed


def _answer(reply: Any) -> Any:
    if problem := reply.user_error or reply.traceback:
        raise RunError(problem)
    return pickle.loads(reply.result)


def _ask(remote: RemoteActor, *request: Any) -> Any:
    return _answer(remote.call("serve", cloudpickle.dumps(request)))
