"""Figures that fit one column of a paper, as PNG and PDF."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from parl_apps.report.games import ALGORITHMS, Comparison, Game, measure_label, same_maps
from parl_apps.report.statistics import Estimate
from parl_apps.runs.files import whole_file

Looks = Mapping[str, dict[str, Any]]
Picture = dict[str, bytes]
"""By file type."""

# Okabe and Ito's colours, which colour-blind readers can tell apart; the markers do that in print.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^Dv<>Ph"
GREY = "#555555"
_CJK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "PingFang SC",
    "Heiti TC",
    "WenQuanYi Zen Hei",
    "SimHei",
)
WIDTH_INCHES = 3.4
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


def _least_used(options: Sequence[str], wanted: int | None, near: list[str], used: list[str]) -> str:
    """What the lines nearby use least; of those the wanted one, or else the rarest in the report."""
    own = None if wanted is None else options[wanted]
    return min(options, key=lambda option: (near.count(option), option != own, used.count(option)))


def looks_for(games: Sequence[Game]) -> Looks:
    """A method keeps its look from figure to figure, and from report to report if it can.

    A variant such as `QMIX+entity` has QMIX's colour, unless another line on its axes has that.
    """
    groups = [*([game] for game in games), *same_maps(games).values()]
    drawn_together = [{name for game in group for name in game.runs} for group in groups]
    places = {stock: place % len(_COLOURS) for place, stock in enumerate(ALGORITHMS)}
    wanted = {name: places.get(re.split("[ +]", name)[0]) for game in games for name in game.runs}
    # One name of each algorithm chooses first, and that is the plain one if the report has it.
    names = sorted(wanted, key=lambda name: name.split()[0] not in places)
    firsts = {wanted[name]: name for name in reversed(names) if wanted[name] is not None}.values()
    colours: dict[str, str] = {}
    markers: dict[str, str] = {}
    for name in sorted(names, key=lambda name: (name not in firsts, wanted[name] is None)):
        beside = {other for each in drawn_together if name in each for other in each & colours.keys()}
        colour = _least_used(
            _COLOURS, wanted[name], [colours[other] for other in beside], [*colours.values()]
        )
        alike = beside | {other for other in colours if colours[other] == colour}
        marker = _least_used(_MARKERS, wanted[name], [markers[other] for other in alike], [*markers.values()])
        colours[name], markers[name] = colour, marker
    return {name: {"color": colours[name], "marker": markers[name]} for name in wanted}


@cache
def _fonts() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ["DejaVu Sans", *(name for name in _CJK_FONTS if name in installed)]


def lacks_letters(text: str) -> bool:
    """Whether a figure would show boxes for some of it."""
    fonts = [font_manager.get_font(font_manager.findfont(name)) for name in _fonts()]
    return not all(any(font.get_char_index(ord(letter)) for font in fonts) for letter in text)


@contextmanager
def sheet(width_inches: float, height_inches: float) -> Iterator[tuple[Figure, Picture]]:
    """The picture is filled in when the block ends."""
    picture: Picture = {}
    with matplotlib.rc_context(_STYLE | {"font.family": _fonts()}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the report says so once
        figure = Figure(figsize=(width_inches, height_inches), layout="constrained")
        yield figure, picture
        for kind, metadata in (("png", None), ("pdf", {"CreationDate": None})):
            file = io.BytesIO()
            figure.savefig(file, format=kind, dpi=300, metadata=metadata)
            figure.set_layout_engine("none")  # laid out once, so that both files are alike
            picture[kind] = file.getvalue()


@contextmanager
def drawing(title: str, height_inches: float) -> Iterator[tuple[Axes, Picture]]:
    """One column wide."""
    lines = textwrap.wrap(title, 56, max_lines=4)
    with sheet(WIDTH_INCHES, height_inches + 0.13 * len(lines)) as (figure, picture):
        figure.suptitle("\n".join(lines), fontsize=8)
        yield figure.subplots(), picture


def show_as_percent(axes: Axes) -> None:
    axes.set_ylim(-0.03, 1.03)
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def save_for_screen(figure: Figure, path: Path) -> None:
    """The plain picture that a run or a certificate keeps in its folder."""
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    with whole_file(path) as file:
        figure.savefig(file, format="png", dpi=110)


def add_legend(figure: Any, keys: Mapping[str, Any]) -> None:
    """Below the axes, in as many columns as fit. The figure grows by its height, so the axes keep theirs."""
    width, height = figure.get_size_inches()

    def placed(n_columns: int, n_letters: int) -> Any:
        # Given as labels, names that begin with an underscore would be hidden.
        legend = figure.legend(
            list(keys.values()), ["x"] * len(keys), loc="outside lower center", ncols=n_columns
        )
        for text, label in zip(legend.get_texts(), keys, strict=True):
            text.set_text(textwrap.fill(label, n_letters))
        return legend

    n_letters = int(15 * width)
    most_columns = max(1, int(width / (0.3 + 0.04 * max(map(len, keys)))))
    tries = [(n_columns, n_letters) for n_columns in range(min(most_columns, len(keys)), 0, -1)]
    for attempt in [*tries, (1, n_letters * 3 // 4), (1, n_letters // 2)]:  # some letters are wide
        figure.legends.clear()
        box = placed(*attempt).get_window_extent()
        if box.width / figure.dpi <= width - 0.1:
            break
    figure.set_size_inches(width, height + box.height / figure.dpi)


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
    height_inches = 0.6 + 0.12 * (1 + label.count("\n"))
    row_inches = 0.28 + 0.12 * max(name.count("\n") for name in names)
    with drawing(title, height_inches + row_inches * len(rows)) as (axes, picture):
        for y, (_, estimate, colour) in enumerate(rows):
            if estimate.interval:
                low, high = estimate.interval
                axes.fill_betweenx([y - 0.3, y + 0.3], low, high, color=colour, alpha=0.6, linewidth=0)
            axes.plot([estimate.value] * 2, [y - 0.3, y + 0.3], color="black", linewidth=1.2)
        if even is not None:
            axes.axvline(even, color=GREY, linewidth=0.8, linestyle="--", zorder=1)
        axes.set_yticks(range(len(rows)), names)
        axes.set(xlabel=label, ylim=(len(rows) - 0.4, -0.6))
        axes.grid(axis="y", visible=False)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        if rows[0][1].is_rate:
            axes.set_xlim(-0.03, 1.03)
            axes.xaxis.set_major_formatter(PercentFormatter(1))
    return picture


def interquartile_means(comparison: Comparison, looks: Looks) -> Picture:
    rows = [
        (comparison.marked(name), iqm, looks[name]["color"])
        for name, iqm in comparison.interquartile_means.items()
    ]
    label = f"IQM of {measure_label(comparison.measure)}, {comparison.policy} policy"
    return _intervals(comparison.title, rows, label, None)


def improvements(comparison: Comparison, looks: Looks) -> Picture:
    if comparison.focus:
        rows = [
            (comparison.marked(theirs), chance, looks[theirs]["color"])
            for (_, theirs), chance in comparison.improvements.items()
        ]
        label = f"probability that {comparison.marked(comparison.focus)} beats it"
        return _intervals(comparison.title, rows, textwrap.fill(label, 30), 0.5)
    gap = " " if set(comparison.algorithms) <= set(ALGORITHMS) else "\n"
    rows = [
        (f"{comparison.marked(ours)}{gap}> {comparison.marked(theirs)}", chance, looks[ours]["color"])
        for (ours, theirs), chance in comparison.improvements.items()
    ]
    return _intervals(comparison.title, rows, "probability of improvement", 0.5)
