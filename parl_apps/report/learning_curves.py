"""Scores against steps or time: of one game, of one map in several games, or of many games side by side."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from parl_apps.report import figures
from parl_apps.report.figures import GREY, Looks, Picture
from parl_apps.report.games import ZOO, Game, measure_label
from parl_apps.report.run import COUNTS
from parl_apps.report.statistics import NOTICEABLY_LONGER, Estimate, average_curve, median

Average = Callable[..., Estimate]
Keys = dict[str, Line2D]
"""A legend's lines, by their labels."""
MOST_PANELS = 40
_PLACE = re.compile(
    r" in (the built-in battle simulator|StarCraft II)( \(.*?\))?(, rules versions? \d+( and \d+)*)?"
)
_BASELINE_DASHES = {"random": (0, (4, 2)), "heuristic": (0, (6, 2, 1, 2)), ZOO: (0, (1, 1.5))}
_ARENA_DASHES = {"simulator": (0, (3, 1.5)), "SMAClite": "-."}
_UNFINISHED: Any = {"linestyle": ":", "linewidth": 0.9, "marker": ".", "markersize": 3}
_DIVERGED: Any = _UNFINISHED | {"marker": "x", "markersize": 5, "clip_on": False}


def _draw_algorithm(
    axes: Axes, game: Game, name: str, axis: str, scale: float, average: Average, look: Any
) -> Line2D:
    colour = look["color"]
    curves = [run.curve(axis, game.measure) for run in game.counted.get(name, []) if axis in run.columns]
    x_X, points = average_curve(curves, average, is_rate=game.is_rate)
    if bands := [point.interval for point in points if point.interval]:
        low_X, high_X = zip(*bands, strict=True)
        axes.fill_between(x_X / scale, low_X, high_X, color=colour, alpha=0.18, linewidth=0)
    # The average ends with the shortest run; the others go on alone.
    end = x_X[-1] if len(x_X) else 0
    for x, y in curves:
        if x[-1] > NOTICEABLY_LONGER * end:
            tail = np.unique(x.clip(end))
            axes.plot(tail / scale, np.interp(tail, x, y), color=colour, linewidth=0.5, alpha=0.7)
    for run in game.runs[name]:
        if not run.summary and axis in run.columns:
            x, y = run.curve(axis, game.measure)
            axes.plot(
                x / scale, y, color=colour, markevery=[-1], **(_DIVERGED if run.diverged else _UNFINISHED)
            )
    width = 1.3 if len(x_X) < 100 else 0.8  # a dense curve is jagged, and would blot
    style = {"linewidth": width, "markersize": 3, "markevery": max(1, len(x_X) // 6), **look}
    return axes.plot(x_X / scale, [point.value for point in points], **style)[0]


def _draw(
    axes: Axes, games: Sequence[Game], axis: str, average: Average, looks: Looks, *, counts: bool
) -> Keys:
    runs = [run for game in games for run in game.all_runs if axis in run.columns]
    scale, label, keys = 1.0, COUNTS[games[0].axis], Keys()
    if axis == "wall_seconds":
        longest = max(run.columns[axis][-1] for run in runs)
        scale, unit = (
            (3600, "hours") if longest > 3 * 3600 else (60, "minutes") if longest > 300 else (1, "s")
        )
        label = f"wall time ({unit})"
    for game in games:
        where, dashes = "", {}
        if len(games) > 1:
            changes = game.name.removeprefix(game.options["env"])
            where = f", {game.label or f'{game.arena}{changes}'}"
            dashes = {"linestyle": _ARENA_DASHES.get(str(game.arena), "-")}
        for name, group in game.runs.items():
            if any(axis in run.columns for run in group):
                n, n_lost = len(game.counted.get(name, [])), game.diverged[name]
                told = [f"{n} run{'s' * (n != 1)}"] * bool(n) + [f"{n_lost} diverged"] * bool(n_lost)
                text = f"{name}{where}" + f" ({', '.join(told)})" * bool(told and counts)
                keys[text] = _draw_algorithm(axes, game, name, axis, scale, average, looks[name] | dashes)
    for name, result in games[0].baselines.items() if len(games) == 1 else ():
        style: Any = {"color": GREY, "linewidth": 0.8, "linestyle": _BASELINE_DASHES[name], "zorder": 1}
        keys[name] = axes.axhline(result[games[0].measure], **style)
    if any(run.diverged for run in runs):
        keys["diverged run"] = Line2D([], [], color=GREY, **_DIVERGED)
    if not all(run.summary or run.diverged for run in runs):
        keys["unfinished run"] = Line2D([], [], color=GREY, **_UNFINISHED)
    measure = measure_label(games[0].measure)
    axes.set(xlabel=label, ylabel=f"median {measure}" if average is median else measure, xlim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 2.5, 5, 10]))
    if axis in COUNTS:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if games[0].is_rate:
        figures.show_as_percent(axes)
    return keys


def figure(title: str, games: Sequence[Game], axis: str, average: Average, looks: Looks) -> Picture:
    """Several games share the axes, and then each line names its own."""
    with figures.drawing(title, 2.2) as (axes, picture):
        keys = _draw(axes, games, axis, average, looks, counts=True)
        figures.add_legend(axes.figure, keys)
    return picture


def own_metric(game: Game, metric: str, looks: Looks) -> Picture:
    """What a user's class reported, with a line for each run."""
    with figures.drawing(game.title, 2.2) as (axes, picture):
        keys = Keys()
        for algorithm, curves in game.own_metrics[metric].items():
            for curve in curves:
                (keys[algorithm],) = axes.plot(*curve, linewidth=1, markersize=2, **looks[algorithm])
        axes.set(xlabel=COUNTS[game.axis], ylabel=metric.replace("_", " "), xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        figures.add_legend(axes.figure, keys)
    return picture


def _titles(games: Sequence[Game]) -> tuple[str, list[str]]:
    """Where most of the games were played, to be said once; and each one's title without that."""
    places = [found[0] if (found := _PLACE.search(replace(game, label=None).title)) else "" for game in games]
    place, count = Counter(places).most_common(1)[0]
    others = [game for game, its_place in zip(games, places, strict=True) if its_place != place]
    if not place or count < 2 or any(game.label for game in others):  # a label says nothing of its place
        return "", [game.title for game in games]
    titles = [game.title if game in others else game.title.replace(place, "") for game in games]
    if others:
        return f"Unless its title says otherwise, each is{place}", titles
    if len(opponents := {title.partition(", against ")[2] for title in titles}) == 1 and all(opponents):
        return f"All{place}, against {opponents.pop()}", [
            title.partition(", against ")[0] for title in titles
        ]
    return f"All{place}", titles


def panels(games: Sequence[Game], looks: Looks) -> Picture:
    """Two columns wide: each game's medians, under one legend."""
    n_columns = 2 if len(games) in (2, 4) else 3 if len(games) <= 12 else 4
    n_rows, keys, (heading, titles) = -(-len(games) // n_columns), Keys(), _titles(games)
    height_inches = 0.4 + n_rows * {2: 2.1, 3: 1.6, 4: 1.25}[n_columns]
    with figures.sheet(2 * figures.WIDTH_INCHES, height_inches) as (whole, picture):
        if heading:
            whole.suptitle(textwrap.fill(heading, 110), fontsize=8)
        for place, (game, title) in enumerate(zip(games, titles, strict=True)):
            axes = whole.add_subplot(n_rows, n_columns, place + 1)
            axes.set_title(textwrap.fill(title, 96 // n_columns, max_lines=4), fontsize=7)
            keys |= _draw(axes, [game], game.axis, median, looks, counts=False)
            if place + n_columns < len(games) and game.axis == games[place + n_columns].axis:
                axes.set_xlabel("")
            if place % n_columns and game.measure == games[place - 1].measure:
                axes.set_ylabel("")
        figures.add_legend(whole, keys)
    return picture
