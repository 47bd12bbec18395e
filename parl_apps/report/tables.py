"""A report's numbers as tables, which the page, the CSV files and the terminal all show."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from parl_apps.envs.opponents import label_of
from parl_apps.report import rules
from parl_apps.report.games import ZOO, Comparison, Game, measure_label
from parl_apps.report.run import Policy, Run
from parl_apps.report.statistics import Estimate, average_curve, interquartile_mean, mean, median

Row = dict[str, Any]
SUBJECT = ["game", "measure"]
ZOO_COLUMN = "zoo (trained on stock)"
_AVERAGES = ["median", "mean", "iqm"]
_ESTIMATES = ("score", "probability", *_AVERAGES)
_SCORE_COLUMNS: dict[Policy, str] = {"best": "score", "last": "last_score"}
_HIGHER_IS_BETTER = ("return", "score", "win_rate", "hit_rate", "mean_hits", "dead_enemies")
_HEADINGS = {
    "iqm": "IQM",
    "median": "median (quartiles)",
    "score": "best policy",
    "last_score": "last policy",
}


def _table(subject: Game | Comparison, rows: Sequence[Row]) -> pd.DataFrame:
    """Of objects, so that whole numbers stay whole beside an empty cell."""
    name = subject.shown_name if isinstance(subject, Game) else subject.name
    return pd.DataFrame([{"game": name, "measure": subject.measure, **row} for row in rows], dtype=object)


def _with_bounds(estimates: pd.Series, low: str, high: str) -> pd.DataFrame:
    """One column as three. `low` and `high` end the names of the bounds."""
    numbers = [
        (each.value, *(each.interval or (None, None))) if pd.notna(each) else (None, None, None)
        for each in estimates
    ]
    return pd.DataFrame(numbers, estimates.index, [f"{estimates.name}{end}" for end in ("", low, high)])


def for_computing(table: pd.DataFrame) -> pd.DataFrame:
    columns = []
    for name, cells in table.items():
        ends = ("_q1", "_q3") if name.endswith("median") else ("_low", "_high")
        columns.append(_with_bounds(cells, *ends) if name.removeprefix("last_") in _ESTIMATES else cells)
    return pd.concat(columns, axis="columns")


def for_reading(table: pd.DataFrame) -> pd.DataFrame:
    counts = [name for name in table if name.endswith("diverged") and not table[name].any()]
    filled = table.drop(columns=counts).dropna(axis="columns", how="all")
    if "measure" in filled:
        filled = filled.assign(measure=filled["measure"].map(measure_label))
    return filled.rename(columns=lambda name: _HEADINGS.get(name, name.replace("_", " ")))


def _averages(game: Game, algorithm: str, policy: Policy) -> Row:
    score_R = game.scores(algorithm, policy)
    if not len(score_R):
        return dict.fromkeys(_AVERAGES)
    return {
        "median": median(score_R, is_rate=game.is_rate),
        "mean": mean(score_R, is_rate=game.is_rate),
        "iqm": interquartile_mean([score_R], is_rate=game.is_rate),
    }


def scores(game: Game) -> pd.DataFrame:
    """The best policy's averages, then the last one's."""
    rows = []
    for name in game.runs:
        runs = game.counted.get(name, [])
        judged = [run for run in runs if run.task and run.settings["success_threshold"] is not None]
        solved = sum(run.summary["solved_at"] is not None for run in judged)
        steps = [run.summary[run.axis] for run in runs]
        rows.append(
            {
                "algorithm": name,
                "runs": len(runs),
                "diverged": game.diverged[name],
                **_averages(game, name, "best"),
                **{f"last_{column}": value for column, value in _averages(game, name, "last").items()},
                "solved": f"{solved} of {len(judged)}" if judged else None,
                f"median_{game.unit}_trained": round(np.median(steps)) if runs else None,
            }
        )
    for name, result in game.baselines.items():
        played = Estimate(result[game.measure], result[f"{game.measure}_ci95"], game.is_rate)
        rows.append({"algorithm": name, "mean": played, "last_mean": played})
    return _table(game, rows)


def scores_by(what: str, game: Game) -> pd.DataFrame:
    """Means over the runs, for each `map` or `opponent`. A network is one opponent, wherever its file lay."""
    labels: dict[str, str] = {}
    found: dict[tuple[str, str], dict[Policy, list[float]]] = {}
    for name, group in game.counted.items():
        for run in group:
            checksums = run.settings["facts"]["opponents"]
            contents = {label_of(path, checksums): checksum for path, checksum in checksums.items()}
            for policy in _SCORE_COLUMNS:
                for label, score in run.scores_by(what, policy, game.measure).items():
                    shared = labels.setdefault(contents.get(label, label), label)
                    found.setdefault((name, shared), {}).setdefault(policy, []).append(score)
    order = sorted(labels.values()) if what == "opponent" else list(labels.values())
    rows = [
        {"algorithm": name, what: label, "runs": max(map(len, by_policy.values()))}
        | {
            column: mean(np.array(by_policy[policy]), is_rate=game.is_rate) if policy in by_policy else None
            for policy, column in _SCORE_COLUMNS.items()
        }
        for (name, label), by_policy in sorted(found.items(), key=lambda each: order.index(each[0][1]))
    ]
    return _table(game, rows)


def of_policy(scores: pd.DataFrame, policy: Policy) -> pd.DataFrame:
    """One policy's part of `scores`, which fits a page."""
    if policy == "best":
        is_shown = scores["median"].notna() | (scores["diverged"] > 0)
        return scores.loc[is_shown, [*SUBJECT, "algorithm", "runs", "diverged", *_AVERAGES]]
    return scores.drop(columns=_AVERAGES).rename(columns=lambda name: name.removeprefix("last_"))


def _row(game: Game, policy: Policy, average: Callable[..., Estimate]) -> dict[str, Estimate | None]:
    """The best is marked, with all that print as it does, where it is known which way is better."""
    row = {
        name: average(score_R, is_rate=game.is_rate) if len(score_R) else None
        for name in game.runs
        if len(score_R := game.scores(name, policy)) or game.diverged[name]
    }
    if row and ZOO in game.baselines:
        row[ZOO_COLUMN] = Estimate(game.baselines[ZOO][game.measure], is_rate=game.is_rate)
    scored = {name: cell for name, cell in row.items() if cell}
    if len(scored) < 2 or not game.measure.endswith(_HIGHER_IS_BETTER):
        return row
    best = max(scored.values(), key=lambda cell: cell.value)
    return row | {
        name: replace(cell, is_best=cell.written(cell.value) == best.written(best.value))
        for name, cell in scored.items()
    }


def means_over(games: Sequence[Game], policy: Policy) -> str:
    """Of the medians, in words. Only rates in like games have one, and only columns that have no gap."""
    kinds = {(game.family, game.opponent, game.measure) for game in games}
    if len(games) < 2 or len(kinds) > 1 or not games[0].is_rate:
        return ""
    rows = [{name: cell.value for name, cell in _row(game, policy, median).items() if cell} for game in games]
    means = pd.DataFrame(rows).dropna(axis="columns").mean()
    listed = "; ".join(f"{name} {value:.1%}" for name, value in means.items())
    return listed and f"The mean of these {len(games)} games: {listed}."


def _with_deviation(estimates: pd.Series) -> pd.DataFrame:
    numbers = [(each.value, each.deviation) if pd.notna(each) else (None, None) for each in estimates]
    return pd.DataFrame(numbers, estimates.index, [estimates.name, f"{estimates.name} sd"])


def _in_order(rows: Sequence[Row]) -> list[str]:
    """Every row's names in that row's order, also where the first row lacks some."""
    names: list[str] = []
    for row in rows:
        place = len(names)
        for name in reversed(row):
            if name not in names:
                names.insert(place, name)
            place = names.index(name)
    return names


def games_by_algorithms(
    games: Sequence[Game], policy: Policy, average: Callable[..., Estimate] = median
) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """A paper's table, of `median` or of `mean_and_deviation`: for reading, and for computing."""
    if not (filled := {game: row for game in games if (row := _row(game, policy, average))}):
        return None
    rows = list(filled.values())
    averages = pd.DataFrame(rows, columns=_in_order(rows), dtype=object)
    subjects = pd.DataFrame(
        [(game.shown_name, game.measure) for game in filled], columns=SUBJECT, dtype=object
    )
    numbers, words = [], averages.copy()
    for name, cells in averages.items():
        numbers.append(_with_bounds(cells, " q1", " q3") if average is median else _with_deviation(cells))
        if any(counts := [game.diverged.get(name) for game in filled]):
            numbers.append(pd.DataFrame({f"{name} diverged": counts}, dtype=object))
            words[name] = [_marked(cell, game, name) for cell, game in zip(cells, filled, strict=True)]
    return (
        pd.concat([subjects.assign(measure=subjects["measure"].map(measure_label)), words], axis="columns"),
        pd.concat([subjects, *numbers], axis="columns"),
    )


def _marked(cell: Any, game: Game, algorithm: str) -> Any:
    if not (note := Comparison(game.name, [game]).divergence(algorithm)):
        return cell
    return replace(cell, note=note) if isinstance(cell, Estimate) else note


def aggregates(comparison: Comparison) -> pd.DataFrame:
    lost = {name: None for game in comparison.games for name, count in game.diverged.items() if count}
    rows = [
        {"algorithm": name, "runs": comparison.n_counted(name), "diverged": comparison.diverged(name)}
        | {"iqm": comparison.interquartile_means.get(name)}
        for name in dict.fromkeys([*comparison.algorithms, *lost])
    ]
    return _table(comparison, rows)


def improvements(comparison: Comparison) -> pd.DataFrame:
    rows = [
        {"algorithm": ours, "beats": theirs, "probability": chance}
        | {"diverged": comparison.diverged(ours), "other_diverged": comparison.diverged(theirs)}
        for (ours, theirs), chance in comparison.improvements.items()
    ]
    return _table(comparison, rows)


def _seconds(run: Run) -> float | None:
    if "wall_seconds" not in run.columns:
        return None
    return float(run.summary.get("wall_seconds", run.columns["wall_seconds"][-1]))


def runs(game: Game) -> pd.DataFrame:
    rows = []
    for name, group in game.runs.items():
        for run in group:
            solved_at = run.summary.get("solved_at") or {}
            last_from = "fresh episodes" if run.summary.get("last") else "curve"
            state = (
                "finished" if run in game.counted.get(name, []) else "repeat" if run.summary else "unfinished"
            )
            rows.append(
                {
                    "run": run.name,
                    "algorithm": name,
                    "seed": str(run.settings["seed"]),
                    "rules_version": rules.listed(rules.versions_of([run])) or None,
                    "state": "diverged" if run.diverged else state,
                    "score": run.score("best", game.measure),
                    "last_score": run.score("last", game.measure),
                    "last_from": last_from if run.summary else None,
                    run.unit: int(run.summary.get(run.axis, run.diverged_at or run.columns[run.axis][-1])),
                    "seconds": _seconds(run),
                    f"solved_at_{run.unit[:-1]}": solved_at.get(run.axis),
                    "solved_at_second": solved_at.get("wall_seconds"),
                }
            )
    return _table(game, rows)


def certificates(game: Game) -> pd.DataFrame:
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
        for run in game.all_runs
        for which, certificate in run.certificates
        for result in certificate.results
    ]
    return _table(game, rows)


def curves(game: Game) -> pd.DataFrame:
    rows = []
    for axis in (game.axis, "wall_seconds"):
        for name, group in game.counted.items():
            found = [run.curve(axis, game.measure) for run in group if axis in run.columns]
            x_X, means = average_curve(found, mean, is_rate=game.is_rate)
            medians = average_curve(found, median, is_rate=game.is_rate)[1]
            rows += [
                {"algorithm": name, "runs": len(found), "diverged": game.diverged[name], "axis": axis, "x": x}
                | {"mean": mean_there, "median": median_there}
                for x, mean_there, median_there in zip(x_X, means, medians, strict=True)
            ]
    return _table(game, rows)


def own_metrics(game: Game) -> pd.DataFrame:
    rows = [
        {"algorithm": algorithm, "runs": len(found), "diverged": game.diverged[algorithm]}
        | {"metric": metric, game.axis: x, "mean": estimate}
        for metric, by_algorithm in game.own_metrics.items()
        for algorithm, found in by_algorithm.items()
        for x, estimate in zip(*average_curve(found, is_rate=False), strict=True)
    ]
    return _table(game, rows).drop(columns="measure", errors="ignore")
