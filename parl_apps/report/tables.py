"""A report's numbers as tables, which the page, the CSV files and the terminal all show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_apps.report import rules
from parl_apps.report.formats import Lines, Number
from parl_apps.report.groups import Comparison, Game, measure_label
from parl_apps.report.run import AXES, Policy, Run
from parl_apps.report.statistics import Estimate, average_curve, interquartile_mean, mean, median

Row = dict[str, Any]
_AVERAGES = ("median", "mean", "iqm")
_ESTIMATES = ("score", "probability", *_AVERAGES)
_PREFIXES: dict[Policy, str] = {"best": "", "last": "last_"}
_HEADINGS = {
    "iqm": "IQM",
    "median": "median (quartiles)",
    "score": "best policy",
    "last_score": "last policy",
}


def cell_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return "-" if value is None else value
    return Number(
        f"{value:,.1f}" if isinstance(value, float) else f"{value:,}" if type(value) is int else value
    )


def _numbers(estimate: Estimate | None) -> list[Number | None]:
    """The value and its two bounds."""
    known = [estimate.value, *(estimate.interval or ())] if estimate else []
    return [*(Number(f"{x:.10g}") for x in known), None, None, None][:3]


def _csv_cells(column: str, value: Any) -> Row:
    if column.removeprefix("last_") not in _ESTIMATES:
        return {column: value}
    suffixes = ("", "_q1", "_q3") if column.endswith("median") else ("", "_low", "_high")
    return {column + suffix: number for suffix, number in zip(suffixes, _numbers(value), strict=True)}


@dataclass(frozen=True)
class Table:
    rows: list[Row]

    def for_computing(self) -> Lines:
        flat = [{k: v for cell in row.items() for k, v in _csv_cells(*cell).items()} for row in self.rows]
        return [list(flat[0]), *(list(row.values()) for row in flat)]

    def for_reading(self, *, with_games: bool = False) -> Lines:
        """Without empty columns, or those that a section's title gives."""
        hidden = () if with_games else ("game", "measure")
        shown = [c for c in self.rows[0] if c not in hidden and any(row[c] is not None for row in self.rows)]
        headings = [_HEADINGS.get(column, column.replace("_", " ")) for column in shown]
        return [headings, *([cell_text(row[column]) for column in shown] for row in self.rows)]


def _labelled(subject: Game | Comparison, rows: Sequence[Row]) -> Table:
    name = subject.label or subject.name if isinstance(subject, Game) else subject.name
    return Table([{"game": name, "measure": subject.measure, **row} for row in rows])


def _averages(game: Game, algorithm: str, policy: Policy) -> Row:
    score_R = game.scores(algorithm, policy)
    if not len(score_R):
        return dict.fromkeys(_AVERAGES)
    return {
        "median": median(score_R, is_rate=game.is_rate),
        "mean": mean(score_R, is_rate=game.is_rate),
        "iqm": interquartile_mean([score_R], is_rate=game.is_rate),
    }


def scores(game: Game) -> Table:
    """The best policy's averages, then the last one's."""
    rows = []
    for name in game.runs:
        runs = game.counted.get(name, [])
        judged = [run for run in runs if run.task and run.settings["success_threshold"] is not None]
        solved = sum(run.summary["solved_at"] is not None for run in judged)
        steps = [run.summary["env_steps"] for run in runs]
        row: Row = {"algorithm": name, "runs": len(runs)}
        for policy, prefix in _PREFIXES.items():
            row |= {prefix + column: value for column, value in _averages(game, name, policy).items()}
        row["solved"] = f"{solved} of {len(judged)}" if judged else None
        rows.append(row | {"median_steps_trained": round(np.median(steps)) if runs else None})
    for name, result in game.baselines.items():
        played = Estimate(result[game.measure], result[f"{game.measure}_ci95"], game.is_rate)
        rows.append({**dict.fromkeys(rows[0]), "algorithm": name, "mean": played, "last_mean": played})
    return _labelled(game, rows)


def of_policy(scores: Table, policy: Policy) -> Table:
    """One policy's part of `scores`, which fits a page."""
    columns = {name: name for name in ("game", "measure", "algorithm", "runs")}
    columns |= {name: _PREFIXES[policy] + name for name in _AVERAGES}
    columns |= {name: name for name in ("solved", "median_steps_trained") if policy == "last"}
    rows = [{name: row[column] for name, column in columns.items()} for row in scores.rows]
    return Table([row for row in rows if policy == "last" or row["median"]])


def games_by_algorithms(games: Sequence[Game], policy: Policy) -> tuple[Lines, Lines] | None:
    """A paper's table of medians and quartiles: for reading, and for computing."""
    medians = {
        (game, name): median(score_R, is_rate=game.is_rate)
        for game in games
        for name in game.counted
        if len(score_R := game.scores(name, policy))
    }
    names = list(dict.fromkeys(name for _, name in medians))
    text: list[list[Any]] = [["game", "measure", *names]]
    numbers: list[list[Any]] = [["game", "measure", *(n + end for n in names for end in ("", " q1", " q3"))]]
    for game in dict.fromkeys(game for game, _ in medians):
        cells = [medians.get((game, name)) for name in names]
        text.append([game.label or game.name, measure_label(game.measure), *map(cell_text, cells)])
        numbers.append(
            [game.label or game.name, game.measure, *(x for cell in cells for x in _numbers(cell))]
        )
    return (text, numbers) if medians else None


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


def _seconds(run: Run) -> float | None:
    if "wall_seconds" not in run.columns:
        return None
    return float(run.summary.get("wall_seconds", run.columns["wall_seconds"][-1]))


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
                    "rules_version": rules.listed(rules.versions_of([run])) or None,
                    "state": "finished" if counted else "repeat" if run.summary else "unfinished",
                    "score": run.score("best", game.measure),
                    "last_score": run.score("last", game.measure),
                    "last_from": ("fresh episodes" if run.summary.get("last") else "curve")
                    if run.summary
                    else None,
                    "steps": int(run.summary.get("env_steps", run.columns["env_steps"][-1])),
                    "seconds": _seconds(run),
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
            "score": run.score("best", game.measure),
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
            found = [run.curve(axis, game.measure) for run in group if axis in run.columns]
            x_X, means = average_curve(found, mean, is_rate=game.is_rate)
            medians = average_curve(found, median, is_rate=game.is_rate)[1]
            rows += [
                {"algorithm": name, "runs": len(found), "axis": axis, "x": Number(f"{x:.15g}")}
                | {"mean": mean_there, "median": median_there}
                for x, mean_there, median_there in zip(x_X, means, medians, strict=True)
            ]
    return _labelled(game, rows)
