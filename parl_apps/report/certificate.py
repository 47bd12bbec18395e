"""`certificate.png`, drawn from the certificate alone."""

import math
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from parl_apps.report.figures import save_for_screen, show_as_percent
from parl_apps.report.games import measure_label
from parl_apps.runs.certificate import Certificate, Point, Result

_METHODS = {"lore": "LoRe", "loact": "LoAct", "gre": "GRe"}
_TITLES = {
    "worst_return": "Worst return from one start",
    "opening_return": "Worst return in the first steps",
    "certified_share": "Steps whose action cannot change",
    "cdf_mean": "Mean, by a bound on each level",
    "expectation_mean": "Mean, by CROP's expectation bound",
    "percentile_median": "Median, by CROP's percentile bound",
}


def _draw_steps(axes: Axes, points: list[Point], right_edge: float, **style: object) -> None:
    ends = [right_edge if point.epsilon is None else point.epsilon for point in points]
    values = [point.value for point in points]
    axes.plot([0, *ends][: 2 * len(ends)], values[:1] + values, drawstyle="steps-pre", **style)  # type: ignore[arg-type]


def _draw_evidence(axes: Axes, result: Result, colour: object, method: str, labelled: bool) -> None:
    """What was measured rather than proved, and where a stopped search is no longer exact."""

    def style(label: str) -> dict:
        return {"color": colour, "label": label if labelled else None}

    if result.unattacked is not None and method != "loact":
        axes.axhline(result.unattacked, linestyle=":", linewidth=1, **style("unattacked (measured)"))
    if result.attack:
        axes.errorbar(
            [point.epsilon for point in result.attack],
            [point.value for point in result.attack],
            [2 * (point.standard_error or 0) for point in result.attack],
            fmt="v",
            **style("under attack (measured)"),
        )
    if aimless := [point for point in result.attack if point.random_value is not None]:
        sizes, values = [point.epsilon for point in aimless], [point.random_value for point in aimless]
        axes.plot(sizes, values, "o", fillstyle="none", **style("under random changes (measured)"))  # type: ignore[arg-type]
    if result.exact_below is not None:
        axes.axvline(result.exact_below, linestyle="--", linewidth=1, **style("search stopped here"))


def _draw_starts(certificate: Certificate) -> None:
    """What became of the starts under each budget, and the bound that the last one gives."""
    (result,), budget = certificate.results, certificate.budget or 0
    within_S = np.array([start.safe_within for start in result.starts])
    lost_S = np.array([start.outcome == "lost" for start in result.starts])
    budget_K = np.arange(budget + 1)
    safe_KS = within_S >= budget_K[:, None]
    figure = Figure(figsize=(7.4, 4.8), layout="constrained")
    figure.suptitle(
        f"Forced actions on {certificate.game.title}\n{result.samples:,} starts, "
        f"{certificate.game.horizon} steps, {100 * certificate.confidence:.12g}% confidence",
        parse_math=False,
        wrap=True,
    )
    axes, below_K = figure.subplots(), np.zeros(budget + 1)
    for label, colour, which_KS in (
        ("proved safe", "tab:blue", safe_KS),
        ("unfinished", "lightgrey", ~safe_KS & ~lost_S),
        ("lost", "navajowhite", ~safe_KS & lost_S),
    ):
        if which_KS.any():
            axes.bar(budget_K, which_KS.mean(axis=1), 0.6, below_K, color=colour, label=label)
            below_K = below_K + which_KS.mean(axis=1)
    rate = result.curve[0].value
    axes.plot([-0.5, budget + 0.5], [rate, rate], color="black", linewidth=2, label="certified win rate")
    axes.set(xlabel="Most actions that the attacker forces", ylabel="Share of starts")
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    show_as_percent(axes)
    figure.legend(loc="outside lower center", ncols=4, fontsize=9, frameon=False)
    save_for_screen(figure, certificate.folder / "certificate.png")


def draw_certificate(certificate: Certificate) -> None:
    if certificate.method == "actions":
        _draw_starts(certificate)
        return
    results = certificate.results
    names = list(dict.fromkeys(name for result in results for name in result.curves))
    figure = Figure(figsize=(4 + 3.4 * len(names), 4.8), layout="constrained")
    figure.suptitle(
        f"{_METHODS[certificate.method]} on {certificate.game.title}\n"
        f"{certificate.game.horizon} steps, {100 * certificate.confidence:.12g}% confidence",
        parse_math=False,
    )
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    sizes = [point.epsilon or 0 for result in results for curve in result.curves.values() for point in curve]
    sizes += [point.epsilon for result in results for point in result.attack]
    right_edge = 1.08 * (max(sizes, default=0) or results[0].sigma)
    for axes, name in zip(panels, names, strict=True):
        for index, result in enumerate(results):
            colour = colormaps["tab10"](index % 10)
            points = result.curves.get(name, [])
            label = f"certified, sigma {result.sigma:g}" + (
                "" if any(result.curves.values()) else " (nothing proved)"
            )
            _draw_steps(axes, points, right_edge, color=colour, linewidth=2, label=label)
            if name == "opening_return" and points:
                corner = (0, points[0].value)
                words = f"{result.opening_steps} steps"
                axes.annotate(words, corner, (4, 4), textcoords="offset points", color=colour)
            if name not in ("percentile_median", "opening_return"):
                _draw_evidence(axes, result, colour, certificate.method, index == len(results) - 1)
        axes.set(title=_TITLES[name], xlabel="L2 size of each step's perturbation", xlim=(0, right_edge))
        if certificate.method == "gre":
            root = math.sqrt(certificate.game.horizon)
            top = axes.secondary_xaxis(
                "top", functions=(partial(np.multiply, root), partial(np.multiply, 1 / root))
            )
            top.set_xlabel("L2 budget of the whole episode")
        axes.locator_params(axis="x", nbins=5)
    panels[0].set_ylabel(measure_label(certificate.measure))
    if certificate.measure in ("win_rate", "share_of_steps"):
        show_as_percent(panels[0])
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=1 + len(names), fontsize=9, frameon=False)
    save_for_screen(figure, certificate.folder / "certificate.png")
