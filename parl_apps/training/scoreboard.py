"""Turns episodes and updates into the run's record, and decides what is best and when it is solved."""

import logging
from collections.abc import Mapping, Sequence

from parl_apps.envs.contract import EnvSpec, is_rate
from parl_apps.policies.evaluate import mean_scores
from parl_apps.rollout.episodes import Episode
from parl_apps.runs.episode_log import EpisodeLog
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.metrics import MetricsLog
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.tasks.settings import TrainSettings
from parl_apps.training.state import RunState

WINDOW = 100
_PARL_NAMES = {"mean_return": "reward", "mean_length": "steps"}
_log = logging.getLogger(__name__)


def metric_name(source: str, measure: str) -> str:
    """`eval_reward`, `train_win_rate` and so on: the names that PARL's examples log."""
    return f"{source}_{_PARL_NAMES.get(measure, measure)}"


def solving_measure(settings: TrainSettings, headline: str, measures: Sequence[str]) -> str:
    wanted = settings.solved_by[1]
    return wanted if wanted is not None and wanted in measures else headline


def score_style(measure: str) -> str:
    return ".1%" if is_rate(measure) else ".2f"


def describe_score(measure: str, value: float) -> str:
    return f"{measure.replace('_', ' ')} {value:{score_style(measure)}}"


class Scoreboard:
    def __init__(
        self, run: RunFolder, task: str, settings: TrainSettings, spec: EnvSpec, state: RunState
    ) -> None:
        """Puts the folder's files back to where `state` left them."""
        self._run, self._task, self._settings, self._spec, self._state = run, task, settings, spec, state
        self._episodes = EpisodeLog(run.path, state.episodes, *state.recent_scores[-1:])
        self._episodes.rewind()
        compared = sorted({metric_name("eval", measure) for measure in (spec.headline, "mean_return")})
        hyperparameters = {"task": task, **settings.model_dump()}
        self._metrics = MetricsLog(run.path, hyperparameters, compared=compared, rows=state.rows)
        self._save_best()

    def add_update(self, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            total = self._state.update_sums.setdefault(name, [0.0, 0])
            total[0] += float(value)
            total[1] += 1

    def add_training_episodes(self, episodes: Sequence[Episode]) -> None:
        state, rows = self._state, []
        if self._settings.episodes is not None:
            episodes = episodes[: self._settings.episodes - state.episodes]
        for episode in episodes:
            state.episodes += 1
            scores = episode.scores
            state.recent_scores = [*state.recent_scores[1 - WINDOW :], scores]
            rows.append({"episode": state.episodes, "env_steps": state.env_steps, **scores})
            if self._awaits("training") and len(state.recent_scores) == WINDOW:
                measure = solving_measure(self._settings, self._spec.headline, list(scores))
                self._judge(measure, sum(recent[measure] for recent in state.recent_scores) / WINDOW)
        self._run.check_in_place()
        self._episodes.write(rows)

    def add_evaluation(self, episodes: Sequence[Episode], gauges: Mapping[str, float]) -> None:
        """Record the score of `state.tested_weights`, with what was learned since the row before."""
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
            **{metric_name("train", m): sum(s[m] for s in recent) / len(recent) for m in means if recent},
            **{name: total / count for name, (total, count) in state.update_sums.items()},
            "exploration": state.exploration,
            **gauges,
            "wall_seconds": round(state.wall_seconds, 3),
            "env_steps_per_second": (state.env_steps - before["env_steps"]) / seconds,
            "updates_per_second": (state.updates - before["updates"]) / seconds,
        }
        self._run.check_in_place()
        state.rows.append(self._metrics.write(row))
        state.update_sums = {}

        # Wins come first; among equals the return decides, and then the longer training.
        rank = [means[self._spec.headline], means["mean_return"]]
        if rank >= state.best_rank:
            state.best_rank, state.best_weights, state.best_env_steps = (
                rank,
                state.tested_weights,
                state.env_steps,
            )
            self._save_best()
        if self._awaits("evaluation"):
            measure = solving_measure(self._settings, self._spec.headline, list(means))
            self._judge(measure, means[measure])

    def sync(self) -> None:
        """Call before a checkpoint."""
        self._run.check_in_place()
        self._episodes.sync()

    @property
    def latest_score(self) -> str:
        if not self._state.rows:
            return "starting (the first run also compiles)"
        return describe_score(
            self._spec.headline, self._state.rows[-1][metric_name("eval", self._spec.headline)]
        )

    def _awaits(self, source: str) -> bool:
        return self._state.solved_at is None and self._settings.solved_by[0] == source

    def _judge(self, measure: str, value: float) -> None:
        state, threshold = self._state, self._settings.success_threshold
        # Sums of tenths fall a rounding error short of the threshold that they equal.
        if threshold is None or value < threshold - 1e-9:
            return
        state.solved_at = {
            "env_steps": state.env_steps,
            "episode": state.episodes,
            "wall_seconds": round(state.wall_seconds, 3),
        }
        where = "in evaluation" if self._settings.solved_by[0] == "evaluation" else f"over {WINDOW} episodes"
        _log.info(
            f"Solved at episode {state.episodes:,} ({state.env_steps:,} steps, {state.wall_seconds:.0f} s): "
            f"{describe_score(measure, value)} {where}"
        )

    def _save_best(self) -> None:
        state = self._state
        if state.best_weights is not None:
            settings = self._settings.model_dump(mode="json")
            PolicyFile(self._task, settings, state.best_env_steps, state.best_weights).write(
                self._run.best_policy
            )
