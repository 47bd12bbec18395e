"""The pool on xparl: one thread an actor, which keeps a job alive and feeds it requests."""

import logging
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

from parl_apps.errors import RunError, UserError
from parl_apps.rollout.pool_faults import Faults, Relay, without_game_errors
from parl_apps.runtime.cluster.control import ask_master
from parl_apps.runtime.cluster.remote import ActorLost, NoSlot, RemoteActor, remote_actor
from parl_apps.runtime.cluster.sources import LastingCluster, OwnCluster

SHARE_AFTER_SECONDS = 2.0
"""An actor that finds no slot for this long lets the others take its requests."""
GIVE_UP_SECONDS = 15.0
"""The cluster is lost when no actor has had a slot for this long."""
_RETRY_SECONDS = 0.2
_CLOSE_SECONDS = 1.2

_log = logging.getLogger("parl_apps.rollout.pool")


@dataclass(eq=False)
class _Task:
    actor: int
    request: bytes
    taken: bool = False
    result: bytes | None = None


class _WorkerRaised(Exception):
    """Its argument is the worker's traceback."""


class XparlPool:
    def __init__(
        self, factory: Callable[[], Any], actors: int, cluster: str | None, key_file: str | Path | None
    ) -> None:
        self.size = actors
        self._factory = cloudpickle.dumps(partial(Relay, factory))
        self._cluster = LastingCluster(cluster, key_file, actors) if cluster else OwnCluster(actors)
        self._closing = threading.Event()
        self._changed = threading.Condition()  # guards the next three
        self._rounds: deque[list[_Task]] = deque()
        self._seconds_without_slot = [0.0] * actors
        self._error: Exception | None = None
        self._threads = [
            threading.Thread(target=self._run, args=(actor,), name=f"actor-{actor}", daemon=True)
            for actor in range(actors)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, requests: Sequence[Any]) -> None:
        tasks = [_Task(index % self.size, cloudpickle.dumps(each)) for index, each in enumerate(requests)]
        with self._changed:
            self._rounds.append(tasks)
            self._changed.notify_all()

    def gather(self) -> list[Any]:
        with self._changed:
            while any(task.result is None for task in self._rounds[0]):
                if self._error:
                    raise self._error
                self._changed.wait(0.5)  # a signal that lands on another thread does not end the wait
            tasks = self._rounds.popleft()
        return without_game_errors([pickle.loads(task.result or b"") for task in tasks])

    def close(self) -> None:
        self._closing.set()
        with self._changed:
            self._changed.notify_all()
        deadline = time.monotonic() + _CLOSE_SECONDS
        try:
            for thread in self._threads:
                thread.join(max(0.0, deadline - time.monotonic()))
        finally:
            self._cluster.close()

    def _run(self, actor: int) -> None:
        try:
            self._keep_alive(actor)
        except Exception as error:
            with self._changed:
                self._error = self._error or error
                self._changed.notify_all()

    def _keep_alive(self, actor: int) -> None:
        faults = Faults()
        while not self._closing.is_set():
            began = time.monotonic()
            try:
                with remote_actor(self._address_with_slot(), self._cluster.key, self._closing) as remote:
                    self._note_slot(actor)
                    self._call(remote, "build", self._factory)
                    while task := self._take(actor):
                        self._serve(remote, task)
                        faults = Faults()
                    with suppress(ActorLost):
                        remote.call("retire")
            except NoSlot as reason:
                self._closing.wait(_RETRY_SECONDS)
                # Capped, so that a machine that slept in the meantime gets a fair second try.
                self._note_no_slot(actor, min(time.monotonic() - began, GIVE_UP_SECONDS / 2), str(reason))
            except _WorkerRaised as error:
                faults.raised(actor, str(error))
            except ActorLost:
                if not self._closing.is_set():
                    faults.lost(actor, self._cluster.last_words)

    def _address_with_slot(self) -> str:
        try:
            address = self._cluster.address()
        except RunError as error:
            raise NoSlot(f"{error}. {self._cluster.last_words()}") from None
        try:
            free = ask_master(address, self._cluster.key).free
        except UserError:
            raise NoSlot(f"its master at {address} does not answer") from None
        if not free:
            raise NoSlot(f"{address} has no free slot")
        return address

    def _note_slot(self, actor: int) -> None:
        with self._changed:
            self._seconds_without_slot[actor] = 0.0

    def _note_no_slot(self, actor: int, seconds: float, reason: str) -> None:
        with self._changed:
            was_sharing = self._shares(actor)
            self._seconds_without_slot[actor] += seconds
            if min(self._seconds_without_slot) > GIVE_UP_SECONDS:
                raise RunError(f"the cluster is lost: {reason}")
            if self._shares(actor) and not was_sharing and not self._closing.is_set():
                _log.warning("actor %d is waiting for the cluster: %s", actor, reason)
                self._changed.notify_all()

    def _shares(self, actor: int) -> bool:
        return self._seconds_without_slot[actor] > SHARE_AFTER_SECONDS

    def _take(self, actor: int) -> _Task | None:
        """Wait for a request of this actor's, or of one that has no slot. None when the pool closes."""
        with self._changed:
            while not self._closing.is_set():
                for task in (task for tasks in self._rounds for task in tasks):
                    if not task.taken and (task.actor == actor or self._shares(task.actor)):
                        task.taken = True
                        return task
                self._changed.wait()
        return None

    def _serve(self, remote: RemoteActor, task: _Task) -> None:
        result = None
        try:
            result = self._call(remote, "serve", task.request)
        finally:
            with self._changed:
                task.result, task.taken = result, result is not None
                self._changed.notify_all()

    @staticmethod
    def _call(remote: RemoteActor, method: str, argument: bytes) -> bytes:
        reply = remote.call(method, argument)
        for logger, level, message in reply.warnings:
            logging.getLogger(logger).log(level, "%s", message)
        if reply.user_error is not None:
            raise UserError(reply.user_error)
        if reply.traceback is not None:
            raise _WorkerRaised(reply.traceback)
        return reply.result
