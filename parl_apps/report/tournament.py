"""A tournament's result as text, tables and a heat map."""

import json
import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from parl_apps.report.figures import WIDTH_INCHES, Picture, sheet
from parl_apps.report.formats import as_csv
from parl_apps.report.text import aligned

Result = dict[str, Any]
OUTCOMES = {"win_rate": "wins", "draw_rate": "draws", "loss_rate": "losses"}
_CELL_INCHES = 0.62


def _rated(result: Result, army: str) -> list[dict[str, Any]]:
    """Best first."""
    return [row for row in result["ratings"] if row["army"] in (army, "both")]


def _about(result: Result) -> str:
    if result["is_even"]:
        return f"{2 * result['episodes']:,} battles a pair, half from each side"
    return f"{result['episodes']:,} battles a pair on this uneven map"


def _percent(share: float) -> str:
    """Rounding never turns some into none, or most into all."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _share(row: dict[str, Any], rate: str) -> str:
    low, high = row[f"{rate}_ci95"]
    return f"{_percent(row[rate])} ({low:.0%} to {high:.0%})"


def as_text(result: Result) -> str:
    is_even = result["is_even"]
    names = (
        [row["entrant"] for row in _rated(result, "allies")],
        [row["entrant"] for row in _rated(result, "enemies")],
    )
    rows = sorted(
        result["table"], key=lambda row: (names[0].index(row["entrant"]), names[1].index(row["opponent"]))
    )
    table = [[*(("entrant", "against") if is_even else ("allies", "enemies")), *OUTCOMES.values()]]
    table += [
        [row["entrant"], row["opponent"], *(_share(row, rate) for rate in OUTCOMES)]
        for row in rows
        if not is_even or names[0].index(row["entrant"]) < names[0].index(row["opponent"])
    ]
    ratings = [
        [
            row["entrant"] + f" as the {row['army']}" * (not is_even),
            f"{row['rating']:.0f}",
            "({:.0f} to {:.0f})".format(*row["rating_ci95"]),
        ]
        for row in result["ratings"]
    ]
    title = f"{result['game']}\n{_about(result)}, with 95% intervals:"
    return f"{title}\n{aligned(table)}\nRatings:\n{aligned(ratings, right=[1])}"


def heat_map(result: Result) -> Picture:
    rows, columns = ([each["entrant"] for each in _rated(result, army)] for army in ("allies", "enemies"))
    labels = [
        [f"{textwrap.fill(each['entrant'], 24)} ({each['rating']:.0f})" for each in _rated(result, army)]
        for army in ("allies", "enemies")
    ]
    width = max(WIDTH_INCHES, 2.4 + _CELL_INCHES * len(columns))
    title = "\n".join(textwrap.fill(line, int(16 * width)) for line in (result["game"], _about(result)))
    with sheet(width, 1.6 + 0.13 * title.count("\n") + 0.7 * _CELL_INCHES * len(rows)) as (figure, picture):
        figure.suptitle(title, fontsize=8)
        axes = figure.subplots()
        score_RC = np.full((len(rows), len(columns)), np.nan)
        for cell in result["table"]:
            row, column = rows.index(cell["entrant"]), columns.index(cell["opponent"])
            score_RC[row, column] = score = cell["win_rate"] + cell["draw_rate"] / 2
            color = "white" if abs(score - 0.5) > 0.3 else "black"
            style: dict[str, Any] = {"color": color, "ha": "center", "va": "center"}
            axes.text(column, row - 0.13 * bool(cell["draws"]), _percent(cell["win_rate"]), **style)
            if cell["draws"]:
                axes.text(column, row + 0.22, f"{_percent(cell['draw_rate'])} drawn", fontsize=5.5, **style)
        image = axes.imshow(score_RC, cmap="RdBu", vmin=0, vmax=1, aspect="auto")
        figure.colorbar(image, format=PercentFormatter(1), label="wins, plus half the draws")
        axes.set_yticks(range(len(rows)), labels[0])
        axes.set_xticks(range(len(columns)), labels[1], rotation=35, ha="right", rotation_mode="anchor")
        sides = ("the entrant", "the opponent") if result["is_even"] else ("the allies", "the enemies")
        axes.set(ylabel=f"wins of {sides[0]} (rating)", xlabel=f"against {sides[1]}")
        axes.set_facecolor("#cccccc")  # where an entrant would meet itself
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        axes.grid(visible=False)
    return picture


def _csv(rows: list[dict[str, Any]]) -> bytes:
    """An interval takes two columns."""
    flat: list[dict[str, Any]] = [{} for _ in rows]
    for row, cells in zip(rows, flat, strict=True):
        for name, value in row.items():
            stem = name.removesuffix("_ci95")
            cells |= {name: value} if stem == name else {f"{stem}_low": value[0], f"{stem}_high": value[1]}
    return as_csv(pd.DataFrame(flat)).encode(errors="backslashreplace")


def files(result: Result) -> dict[str, bytes]:
    return {
        "tournament.json": json.dumps(result, indent=2).encode() + b"\n",
        "table.csv": _csv(result["table"]),
        "ratings.csv": _csv(result["ratings"]),
        **{f"heat-map.{kind}": content for kind, content in heat_map(result).items()},
    }
