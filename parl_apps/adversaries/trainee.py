"""One adversary that learns by a task: the `Trainee` in a Population, and its `Practice` in a Sparring."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from parl_apps.adversaries.contract import Plain
from parl_apps.envs.contract import Array, BatchEnv, EnvSpec, Floats, Step
from parl_apps.nets.weights import load_weights
from parl_apps.replay.trajectory import Trajectory
from parl_apps.rollout.collector import Collector, Games
from parl_apps.rollout.episodes import Episode
from parl_apps.rollout.seeds import Stream, stream
from parl_apps.tasks.base.contract import Extras, Task


class Trainee:
    """A learner with its own counts. `settings.seed` decides its first weights and all its chance."""

    def __init__(self, task: Task, settings: Any, spec: EnvSpec) -> None:
        from parl_apps.tasks.base.plugins import make_learner  # loads Paddle

        self.settings, self.learner = settings, make_learner(task, settings, spec)
        self.env_steps = self.updates = 0

    def briefing(self) -> Plain:
        exploration = self.settings.exploration(self.env_steps, self.updates)
        return {"weights": self.learner.acting_weights(), "exploration": exploration}

    def absorb(self, parts: Sequence[Trajectory]) -> None:
        """One from each actor."""
        self.learner.absorb(trajectory := Trajectory.side_by_side(parts))
        self.env_steps += int((~trajectory.closing_TE).sum())
        self.learner.anneal(self.env_steps)

    def update(self) -> dict[str, float] | None:
        from parl_apps.tasks.base.plugins import seed_paddle

        chance = self.settings.seed, Stream.ADVERSARY, self.updates
        seed_paddle(*chance)
        if (metrics := self.learner.update(self.env_steps, stream(*chance))) is None:
            return None
        self.updates += 1
        return dict(self.learner.reported(metrics))

    def snapshot(self) -> Plain:
        return {"env_steps": self.env_steps, "updates": self.updates, "learner": self.learner.snapshot()}

    def restore(self, snapshot: Plain) -> None:
        self.env_steps, self.updates = snapshot["env_steps"], snapshot["updates"]
        self.learner.restore(snapshot["learner"])


class Practice:
    """Plays a game of `settings.envs_per_actor` slots for a Trainee."""

    def __init__(self, task: Task, settings: Any, env: BatchEnv) -> None:
        from parl_apps.tasks.base.plugins import make_behaviour  # loads Paddle

        self._behaviour = make_behaviour(task, settings, env.spec)
        self._collector = Collector(env, settings.envs_per_actor, self._behaviour.memory_size)

    def play(
        self, briefing: Plain, games: Games | None, n_rows: int, rng: np.random.Generator
    ) -> tuple[Trajectory, list[Episode], Games | None]:
        """Goes on from `games`, or starts new ones, and returns them as they then stand."""
        if games is None:
            self._collector.abandon()
        else:
            self._collector.restore(games)
        return *self.play_on(briefing, n_rows, rng), self._collector.snapshot()

    def play_on(
        self, briefing: Plain, n_rows: int, rng: np.random.Generator
    ) -> tuple[Trajectory, list[Episode]]:
        """From where its games stand."""

        def explore(step: Step, memory_ENM: Floats) -> tuple[Array, Floats, Extras]:
            return self._behaviour.act(step, memory_ENM, rng, briefing["exploration"])

        load_weights(self._behaviour.model, briefing["weights"])
        return self._collector.collect(explore, n_rows, rng)
