"""A report's numbers as tables, which the page, the CSV files and the terminal all show."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_apps.report.groups import Comparison, Game
from parl_apps.report.records import AXES, Run
from parl_apps.report.statistics import Estimate, mean, mean_curve

Row = dict[str, Any]
_ESTIMATES = ("score", "mean", "iqm", "probability")


def cell_text(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:,.1f}" if isinstance(value, float) else f"{value:,}" if type(value) is int else str(value)


def _csv_cells(column: str, value: Any) -> Row:
    if column in _ESTIMATES:
        numbers = [value.value, *(value.interval or ())] if value else []
        names = (column, f"{column}_low", f"{column}_high")
        return dict.fromkeys(names) | {name: f"{x:.10g}" for name, x in zip(names, numbers, strict=False)}
    # A spreadsheet would run a folder named `=...` as a formula.
    return {column: f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value}


@dataclass(frozen=True)
class Table:
    rows: list[Row]

    def to_csv(self) -> str:
        flat = [{k: v for cell in row.items() for k, v in _csv_cells(*cell).items()} for row in self.rows]
        text = io.StringIO()
        writer = csv.DictWriter(text, flat[0])
        writer.writeheader()
        writer.writerows(flat)
        return text.getvalue()

    def for_reading(self) -> list[list[str]]:
        """The headings, then the rows, without empty columns or those that a section's title gives."""
        shown = [
            column
            for column in self.rows[0]
            if column not in ("game", "measure") and any(row[column] is not None for row in self.rows)
        ]
        headings = [column.replace("_", " ").replace("iqm", "IQM") for column in shown]
        return [headings, *([cell_text(row[column]) for column in shown] for row in self.rows)]

    def to_text(self) -> str:
        lines = self.for_reading()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _labelled(subject: Game | Comparison, rows: Sequence[Row]) -> Table:
    return Table([{"game": subject.name, "measure": subject.measure, **row} for row in rows])


def _over_episodes(game: Game, result: dict[str, Any]) -> Estimate:
    return Estimate(result[game.measure], result[f"{game.measure}_ci95"], game.is_rate)


def _final_score(game: Game, run: Run) -> Estimate | None:
    return _over_episodes(game, run.summary["final"]) if run.summary else None


def scores(game: Game, comparison: Comparison) -> Table:
    rows = []
    for name in game.runs:
        runs = game.counted.get(name, [])
        judged = [run for run in runs if run.settings["success_threshold"] is not None]
        solved = sum(run.summary["solved_at"] is not None for run in judged)
        steps = [run.summary["env_steps"] for run in runs]
        rows.append(
            {
                "algorithm": name,
                "runs": len(runs),
                "mean": mean(game.scores(name), is_rate=game.is_rate) if runs else None,
                "iqm": comparison.interquartile_means.get(name),
                "solved": f"{solved} of {len(judged)}" if judged else None,
                "median_steps_trained": round(np.median(steps)) if runs else None,
            }
        )
    for name, result in game.baselines.items():
        rows.append({**dict.fromkeys(rows[0]), "algorithm": name, "mean": _over_episodes(game, result)})
    return _labelled(game, rows)


def aggregates(comparison: Comparison) -> Table:
    rows = [
        {"algorithm": name, "runs": sum(len(game.counted[name]) for game in comparison.games), "iqm": iqm}
        for name, iqm in comparison.interquartile_means.items()
    ]
    return _labelled(comparison, rows)


def improvements(comparison: Comparison) -> Table:
    rows = [
        {"algorithm": ours, "beats": theirs, "probability": chance}
        for (ours, theirs), chance in comparison.improvements.items()
    ]
    return _labelled(comparison, rows)


def runs(game: Game) -> Table:
    rows = []
    for name, group in game.runs.items():
        for run in group:
            solved_at = run.summary.get("solved_at") or {}
            counted = run in game.counted.get(name, [])
            rows.append(
                {
                    "run": run.name,
                    "algorithm": name,
                    "seed": str(run.settings["seed"]),
                    "state": "finished" if counted else "repeat" if run.summary else "unfinished",
                    "score": _final_score(game, run),
                    "steps": int(run.summary.get("env_steps", run.columns["env_steps"][-1])),
                    "seconds": float(run.summary.get("wall_seconds", run.columns["wall_seconds"][-1])),
                    "solved_at_step": solved_at.get("env_steps"),
                    "solved_at_second": solved_at.get("wall_seconds"),
                }
            )
    return _labelled(game, rows)


def certificates(game: Game) -> Table:
    """The words are the certificate's own, and name the game that it holds on."""
    rows = [
        {
            "run": run.name,
            "score": _final_score(game, run),
            "policy": which,
            "method": certificate.method,
            "certified": result.statement,
            "certificate": str(certificate.folder),
        }
        for group in game.runs.values()
        for run in group
        for which, certificate in run.certificates
        for result in certificate.results
    ]
    return _labelled(game, rows)


def curves(game: Game) -> Table:
    rows = []
    for axis in AXES:
        for name, group in game.counted.items():
            points = mean_curve([run.curve(axis, game.measure) for run in group], is_rate=game.is_rate)
            rows += [
                {"algorithm": name, "runs": len(group), "axis": axis, "x": f"{x:.15g}", "mean": estimate}
                for x, estimate in zip(*points, strict=True)
            ]
    return _labelled(game, rows)
