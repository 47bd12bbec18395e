"""What the training loop asks of adversaries that learn while the team does.

A kind of adversary has two halves. Its `Population` lives beside the team's learner and goes into the
checkpoint. Its `Sparring` lives in each actor and keeps nothing between rounds. A round goes like this:

    Population.briefing -> Sparring.begin -> the team's rows -> Sparring.finish -> Population.absorb -> update

To add a kind, subclass both and list the Population in `lookup.py`. `trainee.py` has both halves of one
adversary that learns by a stock task. Import Paddle and Numba only inside methods.

A run resumes bit for bit if a round depends on its briefing, `kept` and `rng` alone, and if the Population
takes its chance from `Stream.ADVERSARY`. Evaluations meet no Sparring, and so cannot say which policy stands
up best: a run with adversaries keeps its latest policy as its best.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from parl_apps.envs.contract import BatchEnv, EnvSpec, Snapshot
from parl_apps.rollout.collector import Explore
from parl_apps.rollout.episodes import Episode
from parl_apps.tasks.base.contract import Behaviour, Task

Plain = dict[str, Any]
"""What a checkpoint can hold: JSON, with arrays at any depth. Tuples come back as lists."""


class Sparring:
    """One for each actor's games."""

    def __init__(self, task: Task, settings: Any, spec: EnvSpec, team: Behaviour) -> None:
        """`team` always has the present round's weights."""
        self.task, self.settings, self.spec, self.team = task, settings, spec, team

    def game(self, env: BatchEnv) -> BatchEnv:
        """The team's training game, changed or wrapped. Its snapshot travels with the actor's games."""
        return env

    def begin(
        self, briefing: Plain, kept: Plain | None, explore: Explore, rng: np.random.Generator
    ) -> Explore:
        """Before the team's games are restored and played. Returns how the team is to act in them.

        `kept` is what `finish` gave a round ago, or None if the games start anew.
        """
        return explore

    def finish(self, n_rows: int, rng: np.random.Generator) -> tuple[Any, Plain]:
        """After the team's `n_rows`; it may now play games of its own.

        Returns a report for the Population, which is pickled, and what to keep until the next round.
        """
        return None, {}

    def close(self) -> None:
        """Releases the games that it opened."""


class Population:
    name: ClassVar[str]
    """Its key in requests and checkpoints, and the beginning of its metrics' names."""
    Sparring: ClassVar[type[Sparring]]

    def __init__(self, task: Task, settings: Any, spec: EnvSpec) -> None:
        """These are the team's."""
        self.task, self.settings, self.spec = task, settings, spec

    @classmethod
    def is_asked_for(cls, settings: Any) -> bool:
        raise NotImplementedError

    @classmethod
    def checked_bytes(cls, task: Task, settings: Any, spec: EnvSpec) -> int:
        """The most memory that it takes. Called before a run starts, so it raises any `UserError`."""
        return 0

    def briefing(self) -> Plain:
        """For the next round's actors. It may be asked for again, so it changes nothing."""
        raise NotImplementedError

    def absorb(
        self, reports: Sequence[Any], episodes: Sequence[Episode], team: Snapshot, env_steps: int
    ) -> None:
        """A round: each actor's report, and the team's episodes, acting weights and steps so far."""
        raise NotImplementedError

    def update(self) -> dict[str, float] | None:
        """One update's metrics, or None if nothing is owed. A checkpoint may follow any."""
        return None

    def gauges(self) -> dict[str, float]:
        """Logged as they stand at each evaluation."""
        return {}

    def snapshot(self) -> Plain:
        raise NotImplementedError

    def restore(self, snapshot: Plain) -> None:
        raise NotImplementedError
