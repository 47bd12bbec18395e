"""Figures that fit one column of a paper, as PNG and PDF."""

import io
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from parl_apps.report.groups import ALGORITHMS, Comparison, Game, algorithm_order, measure_label
from parl_apps.report.statistics import NOTICEABLY_LONGER, Estimate, mean_curve

Looks = Mapping[str, dict[str, Any]]
Picture = dict[str, bytes]
"""By file type."""

# Okabe and Ito's colours, which colour-blind readers can tell apart; the markers do that in print.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^Dv<>Ph"
_GREY = "#555555"
_BASELINE_DASHES = {"random": (0, (4, 2)), "heuristic": (0, (6, 2, 1, 2))}
_WIDTH_INCHES = 3.4
_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handletextpad": 0.5,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a `$` in a name is text
    "text.usetex": False,
}


def looks_for(games: Sequence[Game]) -> Looks:
    """An algorithm keeps its look from figure to figure, and from report to report if it can."""
    names = algorithm_order(name for game in games for name in game.runs)
    order = ALGORITHMS if set(names) <= set(ALGORITHMS) else names
    return {
        name: {"color": _COLOURS[i % len(_COLOURS)], "marker": _MARKERS[i % len(_MARKERS)]}
        for i, name in enumerate(order)
    }


@contextmanager
def drawing(title: str, height_inches: float) -> Iterator[tuple[Axes, Picture]]:
    """The picture is filled in when the block ends."""
    picture: Picture = {}
    with matplotlib.rc_context(_STYLE):
        lines = textwrap.wrap(title, 56)
        figure = Figure(figsize=(_WIDTH_INCHES, height_inches + 0.13 * len(lines)), layout="constrained")
        figure.suptitle("\n".join(lines), fontsize=8)
        yield figure.subplots(), picture
        for kind, metadata in (("png", None), ("pdf", {"CreationDate": None})):
            file = io.BytesIO()
            figure.savefig(file, format=kind, dpi=300, metadata=metadata)
            figure.set_layout_engine("none")  # laid out once, so that both files are alike
            picture[kind] = file.getvalue()


def _draw_algorithm(axes: Axes, game: Game, name: str, axis: str, scale: float, look: Any) -> Line2D:
    counted = game.counted.get(name, [])
    curves = [run.curve(axis, game.measure) for run in counted]
    x_X, points = mean_curve(curves, is_rate=game.is_rate)
    if bands := [point.interval for point in points if point.interval]:
        low_X, high_X = zip(*bands, strict=True)
        axes.fill_between(x_X / scale, low_X, high_X, color=look["color"], alpha=0.18, linewidth=0)
    # The mean ends with the shortest run; the others go on alone.
    end = x_X[-1] if len(x_X) else 0
    for x, y in curves:
        if x[-1] > NOTICEABLY_LONGER * end:
            tail = np.unique(x.clip(end))
            axes.plot(tail / scale, np.interp(tail, x, y), color=look["color"], linewidth=0.5, alpha=0.7)
    for run in game.runs[name]:
        if not run.summary:
            x, y = run.curve(axis, game.measure)
            axes.plot(x / scale, y, ":.", color=look["color"], linewidth=0.9, markersize=3, markevery=[-1])
    label = f"{name} ({len(counted)} run{'s' * (len(counted) != 1)})" if counted else name
    style = {"linewidth": 1.3, "markersize": 3, "markevery": max(1, len(x_X) // 6), **look}
    return axes.plot(x_X / scale, [point.value for point in points], label=label, **style)[0]


def learning_curves(game: Game, axis: str, looks: Looks) -> Picture:
    runs = [run for group in game.runs.values() for run in group]
    scale, label = 1.0, "environment steps"
    if axis == "wall_seconds":
        longest = max(run.columns[axis][-1] for run in runs)
        scale, unit = (
            (3600, "hours") if longest > 3 * 3600 else (60, "minutes") if longest > 300 else (1, "s")
        )
        label = f"wall time ({unit})"
    n_keys = len(game.runs) + len(game.baselines) + any(not run.summary for run in runs)
    longest_name = max(map(len, game.runs))
    n_columns = 3 if longest_name < 6 else 2 if longest_name < 16 else 1
    with drawing(game.title, 2.2 + 0.15 * -(-n_keys // n_columns)) as (axes, picture):
        keys = [_draw_algorithm(axes, game, name, axis, scale, looks[name]) for name in game.runs]
        for name, result in game.baselines.items():
            style: Any = {"color": _GREY, "linewidth": 0.8, "linestyle": _BASELINE_DASHES[name], "zorder": 1}
            keys.append(axes.axhline(result[game.measure], label=name, **style))
        if any(not run.summary for run in runs):
            keys.append(Line2D([], [], color=_GREY, linestyle=":", linewidth=0.9, label="unfinished run"))
        axes.set(xlabel=label, ylabel=measure_label(game.measure), xlim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
        if axis == "env_steps":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if game.is_rate:
            axes.set_ylim(-0.03, 1.03)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.figure.legend(handles=keys, loc="outside lower center", ncols=n_columns)
    return picture


def _intervals(
    title: str, rows: Sequence[tuple[str, Estimate, str]], label: str, even: float | None
) -> Picture:
    """Each row is a name, an estimate and a colour. `even` marks where neither side is ahead."""
    names = [
        "\n".join(textwrap.fill(line, 26) for line in name.split("\n")) + ("" if estimate.interval else " *")
        for name, estimate, _ in rows
    ]
    if not all(estimate.interval for _, estimate, _ in rows):
        label += "\n* one run: no interval"
    row_inches = 0.28 + 0.12 * max(name.count("\n") for name in names)
    with drawing(title, 0.7 + row_inches * len(rows)) as (axes, picture):
        for y, (_, estimate, colour) in enumerate(rows):
            if estimate.interval:
                low, high = estimate.interval
                axes.fill_betweenx([y - 0.3, y + 0.3], low, high, color=colour, alpha=0.6, linewidth=0)
            axes.plot([estimate.value] * 2, [y - 0.3, y + 0.3], color="black", linewidth=1.2)
        if even is not None:
            axes.axvline(even, color=_GREY, linewidth=0.8, linestyle="--", zorder=1)
        axes.set_yticks(range(len(rows)), names)
        axes.set(xlabel=label, ylim=(len(rows) - 0.4, -0.6))
        axes.grid(axis="y", visible=False)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        if rows[0][1].is_rate:
            axes.set_xlim(-0.03, 1.03)
            axes.xaxis.set_major_formatter(PercentFormatter(1))
    return picture


def interquartile_means(comparison: Comparison, looks: Looks) -> Picture:
    rows = [(name, iqm, looks[name]["color"]) for name, iqm in comparison.interquartile_means.items()]
    return _intervals(comparison.title, rows, f"IQM of {measure_label(comparison.measure)}", None)


def improvements(comparison: Comparison, looks: Looks) -> Picture:
    gap = " " if set(comparison.algorithms) <= set(ALGORITHMS) else "\n"
    rows = [
        (f"{ours}{gap}> {theirs}", chance, looks[ours]["color"])
        for (ours, theirs), chance in comparison.improvements.items()
    ]
    return _intervals(comparison.title, rows, "probability of improvement", 0.5)
