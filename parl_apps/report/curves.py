"""`curves.png`: a run's learning curve, drawn from its folder alone."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from scipy.ndimage import median_filter

from parl_apps.envs.contract import is_rate
from parl_apps.envs.goals import goal_of
from parl_apps.envs.opponents import SIDES
from parl_apps.report.figures import save_for_screen, show_as_percent
from parl_apps.report.games import measure_label
from parl_apps.report.published import method_label
from parl_apps.report.run import COUNTS
from parl_apps.runs.episode_log import read_episodes
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.metrics import read_metrics
from parl_apps.training.plan import stored_settings
from parl_apps.training.scoreboard import WINDOW, metric_name

_BLUE, _ORANGE, _GREY, _RED = "#1f6fb4", "#e08214", "#9aa5b1", "#c0392b"
_OF_MAPS = (_ORANGE, "#2a9d5c", "#8e5bb5", "#8c564b", _GREY)


def _mark_goal(axes: Axes, threshold: float | None, solved_x: float | None, unit: str) -> None:
    if threshold is None:
        return
    axes.axhline(threshold, color=_RED, linestyle="--", linewidth=1, label=f"threshold {threshold:g}")
    if solved_x is not None:
        axes.plot(solved_x, threshold, "o", color=_RED, zorder=5, label=f"solved at {unit} {solved_x:,.0f}")


def _draw_evaluations(axes: Axes, rows: list[dict[str, float]], axis: str, measure: str) -> None:
    values = [row[metric_name("eval", measure)] for row in rows]
    steps, label = [row[axis] for row in rows], "greedy policy"
    if measure == f"{SIDES[0]}_win_rate":
        (label, rival), measure = SIDES, "win_rate"
        axes.plot(steps, [row[f"eval_{rival}_win_rate"] for row in rows], ".-", color=_RED, label=rival)
    maps = [name for name in rows[0] if name.startswith("map/") and name.endswith(f"/{measure}")]
    for number, name in enumerate(maps):
        is_named = len(maps) <= len(_OF_MAPS)
        color, its_label = (
            (_OF_MAPS[number], name.split("/")[1]) if is_named else (_GREY, "each map" * (not number))
        )
        axes.plot(steps, [row[name] for row in rows], color=color, linewidth=0.8, label=its_label)
        label = "mean of the maps"
    axes.plot(steps, values, ".-", color=_BLUE, label=label)
    axes.set(title="Evaluation", xlabel=COUNTS[axis], ylabel=measure_label(measure))
    if is_rate(measure):
        show_as_percent(axes)


def _draw_episodes(axes: Axes, episodes: dict[str, np.ndarray], measure: str) -> None:
    episode, scores = (episodes["episode"], episodes[measure]) if measure in episodes else np.empty((2, 0))
    axes.plot(episode, scores, ".", color=_GREY, markersize=2, alpha=0.5, label="each episode")
    if len(scores) >= WINDOW:
        mean = np.convolve(scores, np.full(WINDOW, 1 / WINDOW), "valid")
        median = median_filter(scores, WINDOW, origin=(WINDOW - 1) // 2)[WINDOW - 1 :]
        axes.plot(episode[WINDOW - 1 :], median, color=_ORANGE, linewidth=1, label=f"median of last {WINDOW}")
        axes.plot(episode[WINDOW - 1 :], mean, color=_BLUE, linewidth=1.5, label=f"mean of last {WINDOW}")
    axes.set(title="Training, with exploration", xlabel="episode", ylabel=measure_label(measure))


def _draw_beside_the_data(axes: Axes, rows: list[dict[str, float]], data_return: float) -> None:
    """In the place of training episodes, of which a run on a dataset has none."""
    _draw_evaluations(axes, rows, "updates", "mean_return")
    axes.axhline(data_return, color=_ORANGE, linewidth=1, label="the dataset's players")
    axes.set_title("Beside the dataset")


def draw_curves(run: RunFolder) -> None:
    summary = run.read_summary()
    task, settings = stored_settings(run)
    episodes, solved_at = read_episodes(run.path), summary["solved_at"] or {}
    goal = goal_of(summary["env"], summary["headline"], settings.score)

    figure = Figure(figsize=(11, 4), layout="constrained")
    method = method_label(task.name, settings.model_dump(mode="json"))
    title = f"{method} on {summary['final']['game']}, seed {summary['seed']}"
    figure.suptitle(textwrap.fill(title, 120), parse_math=False)
    evaluation, training = figure.subplots(1, 2)
    rows, axis = read_metrics(run.path), settings.run_length.axis
    _draw_evaluations(evaluation, rows, axis, summary["headline"] if goal.in_training else goal.measure)
    if settings.facts.data:
        _draw_beside_the_data(training, rows, settings.facts.data.mean_return)
        _mark_goal(evaluation, settings.success_threshold, solved_at.get(axis), "update")
    elif goal.in_training:
        _draw_episodes(training, episodes, goal.measure)
        _mark_goal(training, settings.success_threshold, solved_at.get("episode"), "episode")
    else:
        _draw_episodes(training, episodes, "mean_return")
        _mark_goal(evaluation, settings.success_threshold, solved_at.get("env_steps"), "step")
    for axes in (evaluation, training):
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=3, fontsize=9, frameon=False)
    save_for_screen(figure, run.curves)
