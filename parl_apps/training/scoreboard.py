"""Turns episodes and updates into the run's record, and decides what is best and when it is solved."""

import logging
from collections.abc import Callable, Mapping, Sequence

from parl_apps.adversaries.lookup import adversaries_of
from parl_apps.config.schema import TrainSettings
from parl_apps.envs.contract import EnvSpec, is_rate
from parl_apps.envs.goals import goal_of
from parl_apps.policies.evaluate import mean_scores, scores_by
from parl_apps.rollout.episodes import Episode
from parl_apps.runs.episode_log import EpisodeLog
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.metrics import MetricsLog
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.runtime.progress import STARTING
from parl_apps.training.maps import map_metric
from parl_apps.training.solving import reaches
from parl_apps.training.state import RunState

WINDOW = 100
_PARL_NAMES = {"mean_return": "reward", "mean_length": "steps"}
_log = logging.getLogger(__name__)


def metric_name(source: str, measure: str) -> str:
    """`eval_reward`, `train_win_rate` and so on: the names that PARL's examples log."""
    return f"{source}_{_PARL_NAMES.get(measure, measure)}"


def score_style(measure: str) -> str:
    return ".1%" if is_rate(measure) else ".2f"


def describe_score(measure: str, value: float) -> str:
    return f"{measure.replace('_', ' ')} {value:{score_style(measure)}}"


def _against_each(episodes: Sequence[Episode], headline: str) -> dict[str, float]:
    """The board gathers the metrics that agree up to their first slash."""
    row: dict[str, float] = {}
    for opponent, scores in scores_by("opponent", episodes).items():
        low, high = scores[f"{headline}_ci95"]
        own = {headline: scores[headline], f"{headline}_low": low, f"{headline}_high": high}
        own |= {"reward": scores["mean_return"], "episodes": scores["episodes"]}
        row |= {f"against/{opponent}/{name}": value for name, value in own.items()}
    return row


def _on_each_map(episodes: Sequence[Episode]) -> dict[str, float]:
    return {
        map_metric(name, _PARL_NAMES.get(measure, measure)): scores[measure]
        for name, scores in scores_by("map", episodes).items()
        for measure in ("win_rate", "mean_return")
    }


class Scoreboard:
    def __init__(
        self,
        run: RunFolder,
        task: str,
        settings: TrainSettings,
        spec: EnvSpec,
        state: RunState,
        reopen: Callable[[], None] = lambda: None,
    ) -> None:
        """No file changes until there is something to write; `reopen` is called then, first."""
        self._run, self._task, self._settings, self._spec, self._state = run, task, settings, spec, state
        self._reopen, self.has_written = reopen, False
        self.goal = goal_of(spec.name, spec.headline, settings.score)

    def _before_writing(self) -> None:
        """The first time, puts the folder's files back to where the state left them."""
        self._run.check_in_place()
        if self.has_written:
            return
        self._reopen()
        self._episodes = EpisodeLog(self._run.path, self._state.episodes)
        compared = sorted({metric_name("eval", measure) for measure in (self._spec.headline, "mean_return")})
        hyperparameters = {"task": self._task, **self._settings.model_dump(exclude={"facts", "provenance"})}
        axis, rows = self._settings.run_length.axis, self._state.rows
        self._metrics = MetricsLog(self._run.path, hyperparameters, compared=compared, axis=axis, rows=rows)
        self._save_best()
        self.has_written = True

    def add_update(self, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            total = self._state.update_sums.setdefault(name, [0.0, 0])
            total[0] += float(value)
            total[1] += 1

    def add_training_episodes(self, episodes: Sequence[Episode]) -> None:
        self._before_writing()
        state, rows, measure = self._state, [], self.goal.measure
        if self._settings.episodes is not None:
            episodes = episodes[: self._settings.episodes - state.episodes]
        for episode in episodes:
            state.episodes += 1
            scores = episode.scores
            state.recent_scores = [*state.recent_scores[1 - WINDOW :], scores]
            place = {"map": state.map} if self._spec.maps else {}
            rows.append({"episode": state.episodes, "env_steps": state.env_steps, **place, **scores})
            if self.goal.in_training and state.solved_at is None and len(state.recent_scores) == WINDOW:
                mean = sum(recent[measure] for recent in state.recent_scores) / WINDOW
                if reaches(mean, self._settings.success_threshold):
                    self._note_solved(mean, f"over {WINDOW} episodes")
        self._episodes.write(rows)

    def add_evaluation(
        self, episodes: Sequence[Episode], gauges: Mapping[str, float], confirming: Sequence[float] = ()
    ) -> None:
        """Record the score of `state.tested_weights`, with what was learned since the row before.

        `confirming` are the scores that show those weights to solve the game.
        """
        self._before_writing()
        state, means = self._state, mean_scores(episodes)
        before = (
            state.rows[-1] if state.rows else dict.fromkeys(("env_steps", "updates", "wall_seconds"), 0.0)
        )
        seconds = max(state.wall_seconds - before["wall_seconds"], 1e-3)
        recent = state.recent_scores
        row = {
            "env_steps": state.env_steps,
            "episodes": state.episodes,
            "updates": state.updates,
            **{metric_name("eval", measure): mean for measure, mean in means.items()},
            **_against_each(episodes, self._spec.headline),
            **_on_each_map(episodes),
            **{metric_name("train", m): sum(s[m] for s in recent) / len(recent) for m in means if recent},
            **{name: total / count for name, (total, count) in state.update_sums.items()},
            "exploration": state.exploration,
            **gauges,
            "wall_seconds": round(state.wall_seconds, 3),
            "env_steps_per_second": (state.env_steps - before["env_steps"]) / seconds,
            "updates_per_second": (state.updates - before["updates"]) / seconds,
        }
        if self._settings.facts.data:
            del row["exploration"], row["env_steps_per_second"]
        state.rows.append(self._metrics.write(row))
        state.update_sums = {}
        if self._settings.keep_policies and state.tested_weights:
            kept = self._run.kept_policy(getattr(state, self._settings.run_length.axis))
            settings = self._settings.model_dump(mode="json")
            PolicyFile(self._task, settings, state.env_steps, state.tested_weights).write(kept)

        # Wins come first; among equals the return decides, and then the longer training.
        rank = [means[self._spec.headline], means["mean_return"]]
        # The latest is kept where a side's score says as much about its rivals, where choosing by play would
        # make an offline result an online one, and where an evaluation lacks the adversaries of training.
        if self._spec.side_N or self._settings.facts.data or adversaries_of(self._settings):
            rank = [0.0, 0.0]
        if confirming or self.stops_as_solved or rank >= state.best_rank:
            state.best_rank, state.best_weights, state.best_env_steps = (
                rank,
                state.tested_weights,
                state.env_steps,
            )
            self._save_best()
        if confirming:
            self._note_solved(sum(confirming) / len(confirming), f"in {len(confirming):,} fresh episodes")

    def sync(self) -> None:
        """Call before a checkpoint."""
        self._before_writing()
        self._episodes.sync()

    @property
    def wants_confirming(self) -> bool:
        """Whether an evaluation that reaches the threshold is to be played again on fresh episodes."""
        return not self.goal.in_training and self._state.solved_at is None

    @property
    def stops_as_solved(self) -> bool:
        return self._settings.stop_when_solved and self._state.solved_at is not None

    @property
    def latest_score(self) -> str:
        if not self._state.rows:
            return STARTING
        return describe_score(
            self._spec.headline, self._state.rows[-1][metric_name("eval", self._spec.headline)]
        )

    def _note_solved(self, value: float, where: str) -> None:
        state = self._state
        state.solved_at = {
            "env_steps": state.env_steps,
            "episode": state.episodes,
            "updates": state.updates,
            "wall_seconds": round(state.wall_seconds, 3),
        }
        when = f"episode {state.episodes:,} ({state.env_steps:,} steps, "
        when = f"update {state.updates:,} (" if self._settings.facts.data else when
        score = describe_score(self.goal.measure, value)
        _log.info(f"Solved at {when}{state.wall_seconds:.0f} s): {score} {where}")

    def _save_best(self) -> None:
        state = self._state
        if state.best_weights is not None:
            settings = self._settings.model_dump(mode="json")
            PolicyFile(self._task, settings, state.best_env_steps, state.best_weights).write(
                self._run.best_policy
            )
