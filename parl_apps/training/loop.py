"""The one loop: collect, hand over, update, evaluate, checkpoint. It knows no algorithm.

While the actors play a round, the learner does the updates owed for the rounds before it, so actors play with
weights exactly one round old. A learner whose `lag` is 0 does them first. Either way results are taken in a
fixed order, and timing never changes a run.

A dataset is handed over whole before the first round. A round is then so many updates, and their evaluation.
Adversaries that learn keep step with the learner, as `adversaries/contract.py` describes.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from parl_apps import user_code
from parl_apps.adversaries.lookup import adversaries_of
from parl_apps.config.schema import TrainSettings
from parl_apps.envs.contract import EnvSpec, Seeds
from parl_apps.envs.faults import SidesError
from parl_apps.errors import RunError, UserError
from parl_apps.nets.weights import shape_differences, weights_of
from parl_apps.policies.evaluate import Progress
from parl_apps.replay.dataset.reading import Dataset
from parl_apps.replay.trajectory import Trajectory
from parl_apps.rollout.episodes import Episode
from parl_apps.rollout.seeds import Purpose, Stream, draw_seeds, stream
from parl_apps.runs.checkpoints import save_checkpoint
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.runtime.progress import IN_UPDATES, STARTING
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.metrics import Metrics
from parl_apps.training.actor import RoundRequest, RoundResult
from parl_apps.training.interrupts import Interrupts, StopRequested
from parl_apps.training.launch import Launch
from parl_apps.training.maps import next_map
from parl_apps.training.scoreboard import Scoreboard
from parl_apps.training.solving import confirming_scores
from parl_apps.training.state import RunState

if TYPE_CHECKING:
    from parl_apps.rollout.pool import Pool
    from parl_apps.tasks.base.learner import Learner

MIN_SECONDS_BETWEEN_SAVES = 10.0
# Saves are spaced by this many times what the last one took, which keeps them near 2% of a run.
_SAVE_SPACING = 50


class DivergedError(RunError):
    """The weights are no longer numbers, so there is nothing worth saving or resuming."""


@dataclass(frozen=True)
class _Round:
    results: list[RoundResult]
    tested: list[Episode]
    confirming: list[float]


def _under(heading: str, metrics: Metrics) -> Metrics:
    return {f"{heading}/{name}": value for name, value in metrics.items()}


class Loop:
    def __init__(
        self,
        run: RunFolder,
        task: str,
        settings: TrainSettings,
        spec: EnvSpec,
        learner: Learner,
        checkpoint: dict[str, Any] | None,
        launch: Launch,
        reopen: Callable[[], None],
    ) -> None:
        """`reopen` is called before the first of the run's files changes."""
        self._run, self._task, self._settings, self._learner = run, task, settings, learner
        self._spec, self._n_actors = spec, max(1, settings.actors)
        self._has_updated, self._length = False, settings.run_length
        self._unstored: Trajectory | None = None
        self._dataset = settings.dataset_in(vars(settings))
        for trajectory in Dataset(self._dataset).rounds(spec, settings.n_slots) if self._dataset else ():
            learner.absorb(trajectory)
        self._rng = stream(settings.seed, Stream.LEARNER)
        self._adversaries = [kind(find_task(task), settings, spec) for kind in adversaries_of(settings)]
        if checkpoint is None:
            self.state = RunState(games=[None] * (self._n_actors * len(spec.maps or [spec])))
            self._begin_round()
        else:
            self.state = RunState(**checkpoint.pop("run"))
            self._rng.bit_generator.state = checkpoint.pop("rng")
            self._restore_learner(checkpoint.pop("learner"), spec)
            for each in self._adversaries:
                each.restore(checkpoint.pop(each.name))
        self._clock_zero = launch.started - self.state.wall_seconds
        self._callback, self._n_rows_told = launch.callback, len(self.state.rows)
        self._scoreboard = Scoreboard(run, task, settings, spec, self.state, reopen)
        self._interrupts = Interrupts()
        self._save_at = 0.0 if checkpoint is None else time.monotonic() + MIN_SECONDS_BETWEEN_SAVES

    def _restore_learner(self, snapshot: dict[str, Any], spec: EnvSpec) -> None:
        differences = shape_differences(self._learner.behaviour.model, self.state.acting_weights)
        try:
            if differences:
                raise ValueError(differences[0])
            self._learner.restore(snapshot)
        except (ValueError, LookupError, AttributeError) as error:
            if user_code.is_at_fault(error):
                raise
            parts = " or ".join([spec.name, *self._settings.own_code.values()])
            raise UserError(
                f"the last checkpoint in {self._run.checkpoints} no longer fits ({error}): {parts} has "
                "changed since the run began; put it back as it was, or start a new run"
            ) from None

    def run(self, pool: Pool, progress: Progress) -> None:
        # Overflow is reported once, by the check on the loss, and not by every array that it reaches.
        with self._interrupts.held_back(), np.errstate(over="ignore", invalid="ignore"):
            n_rows = 0 if self._dataset else self._settings.round_steps
            while not self._finished():
                with self._saving_if_stopped():
                    played = self._play_round(pool, n_rows, progress)
                self._take_in(played)
                self._begin_round()
                self._tell_of_new_rows(save_on_failure=True)
            with self._saving_if_stopped():
                self._learn(progress)
            # Saved before the closing evaluation, so an extended run equals one that was always that long.
            self._save()
            if not self._stops_on_tested_weights():
                self._begin_round(force_test=True)
                self._record_test(self._play_round(pool, 0, progress))
            self._tell_of_new_rows(save_on_failure=False)

    @contextmanager
    def _saving_if_stopped(self) -> Iterator[None]:
        """Only for work that leaves the state whole wherever it breaks off."""
        try:
            yield
        except DivergedError:
            raise
        except (StopRequested, RunError, SidesError) as error:
            # A resume whose first round fails leaves the run as it found it.
            if self._scoreboard.has_written or isinstance(error, StopRequested):
                self._save()
            raise

    def _tell_of_new_rows(self, *, save_on_failure: bool) -> None:
        while self._callback and self._n_rows_told < len(self.state.rows):
            self._n_rows_told += 1
            try:
                self._callback(dict(self.state.rows[self._n_rows_told - 1]))
            except BaseException:
                if save_on_failure:
                    self._save()
                raise

    def read_clock(self) -> None:
        self.state.wall_seconds = time.monotonic() - self._clock_zero

    @property
    def _reached(self) -> int:
        """How far the rounds so far take the run, in its own unit."""
        return self.state.round * self._length.between_tests if self._dataset else self.state.env_steps

    def _finished(self) -> bool:
        state, settings = self.state, self._settings
        return (
            self._reached >= self._length.total
            or state.episodes >= (settings.episodes or math.inf)
            or self._scoreboard.stops_as_solved
        )

    def _stops_on_tested_weights(self) -> bool:
        """The learner went on while the actors confirmed them, so its own weights are later ones."""
        return self._scoreboard.stops_as_solved and not self._scoreboard.goal.in_training

    def _begin_round(self, *, force_test: bool = False) -> None:
        interval = self._length.between_tests
        is_tested = force_test or self._reached >= self.state.next_test_at
        if is_tested:
            self.state.next_test_at = (self._reached // interval + 1) * interval
        if self._spec.maps:
            self.state.map, self.state.rounds_owed = next_map(
                self._spec, self.state.rows, self.state.rounds_owed
            )
        self._take_weights(is_tested)

    @property
    def _in_play(self) -> slice:
        """This round's part of the state's games."""
        return slice(self.state.map * self._n_actors, (self.state.map + 1) * self._n_actors)

    def _take_weights(self, is_tested: bool) -> None:
        state = self.state
        state.acting_weights = self._learner.acting_weights()
        state.exploration = self._settings.exploration(state.env_steps, state.updates)
        state.briefings = {each.name: each.briefing() for each in self._adversaries}
        state.tested_weights = weights_of(self._learner.model) if is_tested else None

    def _play_round(self, pool: Pool, n_rows: int, progress: Progress) -> _Round:
        state, settings, goal = self.state, self._settings, self._scoreboard.goal
        if self._learner.lag == 0 or self._dataset:
            self._learn(progress)
            self._take_weights(state.tested_weights is not None)
        n_tests = 0 if state.tested_weights is None else settings.test_episodes
        test_rng = stream(settings.seed, Stream.TEST, state.round)
        self._submit(pool, n_rows, draw_seeds(Purpose.CHOOSING_THE_BEST, n_tests, test_rng))
        self._learn(progress)
        results, tested = self._gather(pool)
        if not self._scoreboard.wants_confirming:
            return _Round(results, tested, [])

        def play(seeds: Seeds) -> list[Episode]:
            self._submit(pool, 0, seeds)
            return self._gather(pool)[1]

        return _Round(results, tested, confirming_scores(tested, play, goal.measure, settings, state.round))

    def _submit(self, pool: Pool, n_rows: int, test_seeds: Seeds) -> None:
        state, records_noise = self.state, self._learner.learns_from_what_was_seen
        shares = np.array_split(test_seeds, pool.size)
        requests = [
            RoundRequest(
                state.acting_weights,
                state.round,
                i,
                n_rows,
                state.exploration,
                games,
                shares[i],
                records_noise,
                state.briefings,
                state.map,
            )
            for i, games in enumerate(state.games[self._in_play])
        ]
        with self._interrupts.allowed():
            pool.submit(requests)

    def _gather(self, pool: Pool) -> tuple[list[RoundResult], list[Episode]]:
        with self._interrupts.allowed():
            results = pool.gather()
        return results, [episode for result in results for episode in result.test_episodes]

    def _store(self) -> None:
        """A round waits until it is learned from or saved, so that the actors can begin the next."""
        trajectory, self._unstored = self._unstored, None
        if trajectory is not None:
            self._learner.absorb(trajectory)

    def _learn(self, progress: Progress) -> None:
        """Every update that the learner owes, and then its adversaries'."""
        from parl_apps.tasks.base.plugins import seed_paddle

        self._store()
        if self._scoreboard.stops_as_solved:
            return
        state, settings, learner = self.state, self._settings, self._learner
        reached = min(self._reached, self._length.total)
        self._show(progress)
        learner.anneal(state.env_steps)
        while True:
            self._interrupts.check()
            if time.monotonic() >= self._save_at:
                self._save()
            seed_paddle(settings.seed, Stream.LEARNER, state.updates)
            if (metrics := learner.update(reached, self._rng)) is None:
                break
            self._count_update(learner.reported(metrics))
            if self._dataset:
                self._show(progress)
        for each in self._adversaries:
            while (metrics := each.update()) is not None:
                self._scoreboard.add_update(self._finite(_under(each.name, metrics)))
                self._interrupts.check()

    def _show(self, progress: Progress) -> None:
        done, total = getattr(self.state, self._length.axis), self._length.total
        note = IN_UPDATES * bool(self._dataset) + self._scoreboard.latest_score
        progress(min(done, total), total, note if self._has_updated else STARTING)

    def _count_update(self, metrics: Metrics) -> None:
        state = self.state
        if not math.isfinite(sum(metrics.values())):
            metrics = self._finite(metrics)
        if state.updates == 0:
            self.read_clock()
            state.first_update_seconds = round(state.wall_seconds, 3)
        self._has_updated = True
        state.updates += 1
        state.replayed_transitions = self._learner.replayed_transitions
        self._scoreboard.add_update(metrics)

    def _finite(self, metrics: Metrics) -> Metrics:
        """A loss that is no number ends the run. Any other metric, such as a mean of nothing, is left out."""
        unsound = [name for name, value in metrics.items() if not math.isfinite(value)]
        if losses := [name for name in unsound if name.endswith(("loss", "grad_norm"))]:
            raise self._diverged("the loss" if "train_loss" in losses else losses[0])
        return {name: value for name, value in metrics.items() if name not in unsound}

    def _take_in(self, played: _Round) -> None:
        state, results = self.state, played.results
        self._record_test(played)
        if parts := [result.trajectory for result in results if result.trajectory]:
            self._unstored = replace(Trajectory.side_by_side(parts), map=state.map)
            state.env_steps += int((~self._unstored.closing_TE).sum())
        state.games[self._in_play] = [result.games for result in results]
        state.round += 1
        episodes = [episode for result in results for episode in result.episodes]
        for each in self._adversaries:
            reports = [result.reports[each.name] for result in results]
            each.absorb(reports, episodes, state.acting_weights, state.env_steps)
        self._scoreboard.add_training_episodes(episodes)

    def _record_test(self, played: _Round) -> None:
        self.read_clock()
        if played.tested:
            gauges = dict(self._learner.gauges())
            for each in self._adversaries:
                gauges |= _under(each.name, each.gauges())
            self._scoreboard.add_evaluation(played.tested, gauges, played.confirming)

    def _diverged(self, what: str = "the loss") -> DivergedError:
        return DivergedError(
            f"{what} is not finite at update {self.state.updates + 1:,}; train again with a lower --lr. "
            f"The last good checkpoint and the best policy stay in {self._run.checkpoints}"
        )

    def _save(self) -> None:
        self._store()
        began = time.monotonic()
        weights = weights_of(self._learner.model)
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise self._diverged()
        self.read_clock()
        self._scoreboard.sync()
        settings = self._settings.model_dump(mode="json")
        checkpoint = {
            "settings": settings,
            "run": vars(self.state),
            "rng": self._rng.bit_generator.state,
            "learner": self._learner.snapshot(),
            **{each.name: each.snapshot() for each in self._adversaries},
        }
        save_checkpoint(self._run.checkpoints, checkpoint)
        latest = PolicyFile(self._task, settings, self.state.env_steps, weights)
        if self._stops_on_tested_weights():
            latest = replace(
                latest, env_steps=self.state.best_env_steps, weights=self.state.best_weights or weights
            )
        latest.write(self._run.latest_policy)
        took = time.monotonic() - began
        self.state.save_seconds += took
        self._save_at = time.monotonic() + max(MIN_SECONDS_BETWEEN_SAVES, _SAVE_SPACING * took)
