"""The one loop: collect, store, learn, evaluate, checkpoint.

While the actors play a round, the learner does the updates owed for the rounds before it. So actors play with
weights exactly one round old, their results are taken in a fixed order, and timing never changes a run.
"""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING, Any

import numpy as np

from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import RunError
from parl_apps.nets.weights import weights_of
from parl_apps.policies.evaluate import Progress
from parl_apps.replay.contract import Replay
from parl_apps.replay.trajectory import Trajectory
from parl_apps.rollout.seeds import Purpose, Stream, draw_seeds, stream
from parl_apps.runs.checkpoints import save_checkpoint
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.tasks.settings import TrainSettings
from parl_apps.training.actor import RoundRequest, RoundResult
from parl_apps.training.interrupts import Interrupts, StopRequested
from parl_apps.training.scoreboard import Scoreboard
from parl_apps.training.state import RunState

if TYPE_CHECKING:
    from parl_apps.rollout.pool import Pool
    from parl_apps.tasks.agent import TaskAgent

MIN_SECONDS_BETWEEN_SAVES = 10.0
# Saves are spaced by this many times what the last one took, which keeps them near 2% of a run.
_SAVE_SPACING = 50


class DivergedError(RunError):
    """The weights are no longer numbers, so there is nothing worth saving or resuming."""


class Loop:
    def __init__(
        self,
        run: RunFolder,
        task: str,
        settings: TrainSettings,
        spec: EnvSpec,
        agent: TaskAgent,
        replay: Replay,
        checkpoint: dict[str, Any] | None,
        started: float,
    ) -> None:
        """`started` is when this command began, by `time.monotonic`."""
        self._run, self._task, self._settings, self._agent, self._replay = run, task, settings, agent, replay
        self._rng = stream(settings.seed, Stream.LEARNER)
        if checkpoint is None:
            self.state = RunState(games=[None] * max(1, settings.actors))
            self._begin_round()
        else:
            self.state = RunState(**checkpoint.pop("run"))
            self._rng.bit_generator.state = checkpoint.pop("rng")
            agent.restore(checkpoint.pop("agent"))
            replay.restore(checkpoint.pop("replay"))
        self._clock_zero = started - self.state.wall_seconds
        self._scoreboard = Scoreboard(run, task, settings, spec, self.state)
        self._interrupts = Interrupts()
        self._save_at = 0.0 if checkpoint is None else time.monotonic() + MIN_SECONDS_BETWEEN_SAVES

    def run(self, pool: Pool, progress: Progress) -> None:
        # Overflow is reported once, by the check on the loss, and not by every array that it reaches.
        with self._interrupts.held_back(), np.errstate(over="ignore", invalid="ignore"):
            try:
                while not self._finished():
                    self._take_in(self._play_round(pool, self._settings.round_steps, progress))
                    self._begin_round()
                self._learn(progress)
            except DivergedError:
                raise
            except (StopRequested, RunError):
                self._save()
                raise
            # Saved before the closing evaluation, so an extended run equals one that was always that long.
            self._save()
            self._begin_round(force_test=True)
            self._record_test(self._play_round(pool, 0, progress))

    def read_clock(self) -> None:
        self.state.wall_seconds = time.monotonic() - self._clock_zero

    def _finished(self) -> bool:
        state, settings = self.state, self._settings
        return (
            state.env_steps >= settings.steps
            or state.episodes >= (settings.episodes or math.inf)
            or (settings.stop_when_solved and state.solved_at is not None)
        )

    def _begin_round(self, *, force_test: bool = False) -> None:
        state, settings = self.state, self._settings
        state.acting_weights = weights_of(self._agent.acting_model)
        state.exploration = settings.exploration(state.env_steps, state.updates)
        state.tested_weights = None
        if force_test or state.env_steps >= state.next_test_at:
            state.tested_weights = weights_of(self._agent.alg.model)
            state.next_test_at = (state.env_steps // settings.test_steps + 1) * settings.test_steps

    def _play_round(self, pool: Pool, n_rows: int, progress: Progress) -> list[RoundResult]:
        state = self.state
        n_tests = 0 if state.tested_weights is None else self._settings.test_episodes
        test_rng = stream(self._settings.seed, Stream.TEST, state.round)
        test_seeds = np.array_split(draw_seeds(Purpose.CHOOSING_THE_BEST, n_tests, test_rng), pool.size)
        requests = [
            RoundRequest(
                state.acting_weights, state.round, i, n_rows, state.exploration, games, test_seeds[i]
            )
            for i, games in enumerate(state.games)
        ]
        with self._interrupts.allowed():
            pool.submit(requests)
        self._learn(progress)
        with self._interrupts.allowed():
            return pool.gather()

    def _learn(self, progress: Progress) -> None:
        """Bring the updates level with the steps; those of the warm-up count once it is over."""
        state, settings = self.state, self._settings
        warm = len(self._replay) >= settings.memory_warmup_size
        steps = min(state.env_steps, settings.steps)
        owed = int(steps / settings.env_steps_per_update) if warm else 0
        progress(steps, settings.steps, self._scoreboard.latest_score)
        while True:
            self._interrupts.check()
            if time.monotonic() >= self._save_at:
                self._save()
            if state.updates >= owed:
                return
            batch = self._replay.sample(settings.batch_size, self._rng)
            metrics = self._agent.learn(batch, self._rng)
            if not math.isfinite(sum(metrics.values())):
                raise self._diverged()
            if state.updates == 0:
                self.read_clock()
                state.first_update_seconds = round(state.wall_seconds, 3)
            state.updates += 1
            state.replayed_transitions += int(batch.n_transitions)
            self._scoreboard.add_update(metrics)

    def _take_in(self, results: list[RoundResult]) -> None:
        state = self.state
        self._record_test(results)
        trajectory = Trajectory.side_by_side([result.trajectory for result in results if result.trajectory])
        self._replay.add(trajectory)
        state.env_steps += int((~trajectory.closing_TE).sum())
        state.games = [result.games for result in results]
        state.round += 1
        self._scoreboard.add_training_episodes([episode for result in results for episode in result.episodes])

    def _record_test(self, results: list[RoundResult]) -> None:
        self.read_clock()
        if episodes := [episode for result in results for episode in result.test_episodes]:
            gauges = {
                "replay_buffer_size": len(self._replay),
                "target_update_count": self._agent.target_update_count,
            }
            self._scoreboard.add_evaluation(episodes, gauges)

    def _diverged(self) -> DivergedError:
        return DivergedError(
            f"the loss is not finite at update {self.state.updates + 1:,}; train again with a lower --lr. "
            f"The last good checkpoint and the best policy stay in {self._run.checkpoints}"
        )

    def _save(self) -> None:
        began = time.monotonic()
        weights = weights_of(self._agent.alg.model)
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise self._diverged()
        self.read_clock()
        self._scoreboard.sync()
        settings = self._settings.model_dump(mode="json")
        checkpoint = {
            "settings": settings,
            "run": vars(self.state),
            "rng": self._rng.bit_generator.state,
            "agent": self._agent.snapshot(),
            "replay": self._replay.snapshot(),
        }
        save_checkpoint(self._run.checkpoints, checkpoint)
        PolicyFile(self._task, settings, self.state.env_steps, weights).write(self._run.latest_policy)
        took = time.monotonic() - began
        self.state.save_seconds += took
        self._save_at = time.monotonic() + max(MIN_SECONDS_BETWEEN_SAVES, _SAVE_SPACING * took)
