"""Training many runs, as many at once as there is room for. One's failure does not stop the others."""

import logging
import sys
import time
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import cloudpickle

from parl_apps.config import trust
from parl_apps.errors import UserError
from parl_apps.experiments.run_process import RunProcess
from parl_apps.extras import extra
from parl_apps.nets.threads import n_cores
from parl_apps.runs.board import serve_board, with_its_neighbours
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.metrics import read_metrics
from parl_apps.runtime.memory import available_bytes
from parl_apps.runtime.progress import IN_UPDATES
from parl_apps.runtime.signals import StopRequested
from parl_apps.training.interrupts import Interrupts
from parl_apps.training.launch import Callback, Launch
from parl_apps.training.plan import Plan

TURN_SECONDS = 0.25
_IDLE_PROCESSES_BYTES = 1e9
_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Job:
    name: str
    run: RunFolder
    plan: Plan
    options: Mapping[str, Any] = field(default_factory=dict)
    """For `resume`."""
    seed: int = 0
    steps_done: float = 0
    told_until: float = field(default_factory=time.time)
    """The callback has had the rows of metrics up to this time."""

    @property
    def orders(self) -> bytes:
        return cloudpickle.dumps((self.plan.settings, dict(self.options), trust.for_a_child()))

    def note_progress(self, rows: Sequence[Mapping[str, float]]) -> None:
        """A run that is resumed goes back to its checkpoint, but the count shown does not."""
        length = self.plan.settings.run_length
        latest = rows[-1].get(length.axis, 0) if rows else 0
        self.steps_done = min(length.total, max(self.steps_done, latest))

    def follow(self, training: "Training", callback: Callback | None) -> None:
        """Pass on what its training says and logs."""
        print(training.new_words(), end="", file=sys.stderr, flush=True)
        self.note_progress(rows := training.rows())
        for row in rows:
            if callback and row.get("unix_time", 0) > self.told_until:
                self.told_until = row["unix_time"]
                callback({**row, "seed": self.seed})


class Training(Protocol):
    """A job under way. `RunProcess` describes the methods."""

    def has_ended(self) -> bool: ...
    def rows(self) -> list[dict[str, float]]: ...
    def new_words(self) -> str: ...
    def failure(self) -> str | None: ...
    def ask_to_stop(self) -> None: ...
    def close(self) -> None: ...


class Place(Protocol):
    def start(self, job: Job, running: Collection[Job]) -> Training | None:
        """None while there is no room."""


class ThisMachine:
    def __init__(self, actor_slots: int | None = None) -> None:
        """`actor_slots` are those free on the lasting cluster that the runs take their actors from."""
        self.cores = n_cores()
        self._slots, self._bytes = actor_slots, available_bytes()

    def fits(self, jobs: Collection[Job]) -> bool:
        # A learner fills a core; its one actor mostly waits for it.
        actors = sum(max(1, job.plan.settings.actors) for job in jobs)
        cores = actors if self._slots is None else len(jobs)
        memory = sum(job.plan.memory_bytes + _IDLE_PROCESSES_BYTES for job in jobs)
        return cores <= self.cores and actors <= (self._slots or actors) and memory <= self._bytes

    def start(self, job: Job, running: Collection[Job]) -> Training | None:
        if running and not self.fits([job, *running]):
            return None
        return RunProcess(job.run.path, job.name, job.orders)


def train_all(
    jobs: Sequence[Job], place: Place, launch: Launch, folder: Path, how_to_go_on: str
) -> dict[str, str]:
    """Returns why each job that failed did, by its name. A stop signal makes every run save first."""
    with ExitStack() as processes:
        if launch.board and jobs:
            with extra("board"):
                _log.info("VisualDL: %s", processes.enter_context(serve_board(with_its_neighbours(folder))))
        try:
            return _take_turns(jobs, place, launch)
        except StopRequested:
            _log.warning("stopped, with every run saved; %s", how_to_go_on)
            raise


def _take_turns(jobs: Sequence[Job], place: Place, launch: Launch) -> dict[str, str]:
    waiting, running, failures = deque(jobs), dict[Job, Training](), dict[str, str]()
    interrupts = Interrupts()
    for job in jobs:
        with suppress(UserError):  # its own process will say what is wrong
            job.note_progress(read_metrics(job.run.path))
    with interrupts.held_back():
        try:
            while running or waiting:
                for job, training in list(running.items()):
                    has_ended = training.has_ended()  # first, so that its last words are not missed
                    job.follow(training, launch.callback)
                    if has_ended:
                        if failure := training.failure():
                            failures[job.name] = failure
                        running.pop(job).close()
                while waiting and (started := place.start(waiting[0], running)):
                    running[waiting.popleft()] = started
                if launch.progress:
                    n_done = len(jobs) - len(waiting) - len(running) - len(failures)
                    note = f"{n_done} of {len(jobs)} done, {len(running)} running"
                    note += f", {len(failures)} failed" * bool(failures)
                    done = sum(job.steps_done for job in jobs)
                    left = sum(j.plan.settings.run_length.total - j.steps_done for j in (*waiting, *running))
                    in_updates = all(job.plan.settings.facts.data for job in jobs)
                    launch.progress(done, done + left, IN_UPDATES * in_updates + note)
                with interrupts.allowed():
                    time.sleep(TURN_SECONDS * bool(running or waiting))
        finally:
            for training in running.values():
                training.ask_to_stop()  # all save at once
            for training in running.values():
                training.close()
    return failures
