"""Every file of a report, made in memory so that a failure leaves no half of one."""

import itertools
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from parl_apps.report import figures, learning_curves, tables
from parl_apps.report.formats import Best, as_csv, as_latex, as_lines
from parl_apps.report.games import Comparison, Game, measure_label, same_maps
from parl_apps.report.marl_eval import marl_eval_json
from parl_apps.report.page import Section, as_html
from parl_apps.report.run import Policy, Warn
from parl_apps.report.statistics import mean, mean_and_deviation, median
from parl_apps.report.text import aligned

_POLICIES: tuple[Policy, ...] = ("last", "best")
_DATA = ("curves", "metrics")  # too long to print
_ENOUGH_RUNS = 5
_MOST_PAIRS_DRAWN = 28  # of eight algorithms; more would not fit a page
_MOST_METRICS_DRAWN = 12
_OVERVIEW = (
    "Scores of the finished runs. The best of each row is bold, which is no test of significance. Unless a "
    "label says otherwise, a method ran with this project's settings, and not with its paper's."
)
_AVERAGES = {
    "": (median, "medians, with quartiles"),
    "-mean": (mean_and_deviation, "means, with standard deviations"),
}
"""By the ending of the file's name."""
_NO_WIDTH = (
    "An interval of no width says only that these runs all rank alike. It is no certainty: with three runs "
    "each, one of two equal algorithms sweeps the other one time in ten."
)
_RIVALS = " Each run's side met that run's own rivals, so a higher score may mean only weaker ones."


def _caution(comparison: Comparison) -> str:
    fewest = min((len(runs) for game in comparison.games for runs in game.counted.values()), default=0)
    if fewest == 0:
        return " No run has finished, so there are no final scores yet."
    if fewest == 1:
        return " An algorithm with one run has no interval, and one run proves no ranking."
    if fewest < _ENOUGH_RUNS:
        return f" With only {fewest} runs, bootstrap intervals are too narrow; use {_ENOUGH_RUNS} or more."
    return ""


class Contents:
    def __init__(self, games: Sequence[Game], policy: Policy, focus: str | None, in_folders: bool) -> None:
        """Begins with the overview. `policy` is the one by which algorithms are ranked."""
        self._games, self._looks, self._policy = games, figures.looks_for(games), policy
        self._focus, self._in_folders = focus, in_folders
        self._figures_folder = "figures/"
        self._sections = [Section("At a glance", _OVERVIEW)]
        self._files: dict[str, bytes] = {}
        self._tables: dict[str, list[pd.DataFrame]] = {}
        """By the file that they are joined in."""
        self._stems: set[str] = set()
        self._add_overview(games)

    def _add_overview(self, games: Sequence[Game]) -> None:
        for policy, (ending, (average, words)) in itertools.product(_POLICIES, _AVERAGES.items()):
            if both := tables.games_by_algorithms(games, policy, average):
                for_reading, for_computing = both
                self._show(heading=f"The {policy} policy: {words}", lines=as_lines(for_reading))
                if average is median and (means := tables.means_over(games, policy)):
                    self._show(note=means)
                self._write_latex(f"{policy}-policy{ending}", for_reading)
                self._write(f"{policy}-policy{ending}.csv", as_csv(for_computing))
        if 1 < len(games) <= learning_curves.MOST_PANELS:
            self._figures({self._stem("all-games"): learning_curves.panels(games, self._looks)}, wide=True)
        for name, group in same_maps(games).items():
            stem = self._stem(f"{name}-real-and-simulated")
            title = f"{name}: {' and '.join(dict.fromkeys(str(game.arena) for game in group))}"
            self._figures(self._curves(stem, title, group))

    def overview(self) -> str:
        """All games in one table, as text."""
        if not (both := tables.games_by_algorithms(self._games, self._policy)):
            return "No run has finished, so there are no final scores yet."
        lines = [[cell + " *" * isinstance(cell, Best) for cell in line] for line in as_lines(both[0])]
        is_marked = any(isinstance(cell, Best) for line in as_lines(both[0]) for cell in line)
        words = [f"The {self._policy} policy: medians over the runs, with quartiles."]
        words += ["* marks the best of a row."] * is_marked
        if any(game.arena == "simulator" for game in self._games):
            words.append("Battles in the built-in simulator are not StarCraft II.")
        return f"{' '.join(words)}\n{aligned(lines)}\n{tables.means_over(self._games, self._policy)}".strip()

    def add_game(self, game: Game) -> str:
        """Returns the scores as text."""
        comparison, stem = Comparison(game.name, [game], self._policy), self._stem(game.name)
        self._figures_folder = f"figures/{stem}/"
        about = f"Measured by {measure_label(game.measure)}; means with 95% intervals.{_caution(comparison)}"
        about += _RIVALS * bool(game.side)
        self._sections.append(Section(game.title, about))
        scores, text = tables.scores(game), [game.title, about]
        self._table("scores", scores)
        for policy in _POLICIES:
            if not (part := tables.of_policy(scores, policy)).empty:
                text += [f"The {policy} policy:", aligned(self._show_table(f"The {policy} policy", part))]
        self._table("maps", tables.scores_by("map", game), "On each map")
        self._table("opponents", tables.scores_by("opponent", game), "Against each opponent")
        self._table("curves", tables.curves(game))
        pictures = self._curves(stem, game.title, [game])
        if any("wall_seconds" in run.columns for run in game.all_runs):
            pictures[f"{stem}-time"] = learning_curves.figure(
                game.title, [game], "wall_seconds", mean, self._looks
            )
        self._figures(pictures)
        self._compare(comparison, stem)
        self._table("metrics", tables.own_metrics(game))
        for metric in list(game.own_metrics)[:_MOST_METRICS_DRAWN]:
            picture = learning_curves.own_metric(game, metric, self._looks)
            self._figures({self._stem(f"{stem}-{metric}"): picture})
        self._table("runs", tables.runs(game), "Runs")
        self._table("certificates", tables.certificates(game), "Certificates")
        return "\n".join([*text, ""])

    def add_suite(self, suite: Comparison, warn: Warn) -> None:
        self._figures_folder = "figures/"
        content = json.dumps(marl_eval_json(suite, warn), indent=1)
        self._write(self._stem(f"marl-eval-{suite.name}") + ".json", content)
        if len(suite.games) > 1:
            titles = "; ".join(game.title for game in suite.games)
            self._sections.append(Section(f"Across games: {suite.name}", f"{titles}.{_caution(suite)}"))
            heading = f"Interquartile mean of {measure_label(suite.measure)}, {self._policy} policy"
            self._table("aggregates", tables.aggregates(suite), heading)
            self._compare(suite, self._stem(f"across-{suite.name}"))

    def finish(self, warnings: list[str]) -> dict[str, bytes]:
        """Each file by its name."""
        joined = {name: pd.concat(parts, ignore_index=True) for name, parts in self._tables.items()}
        for name, table in joined.items():
            self._write(f"{name}.csv", as_csv(tables.for_computing(table)))
        scores = joined.pop("scores")
        joined |= {f"scores-{policy}": tables.of_policy(scores, policy) for policy in _POLICIES}
        for name, table in joined.items():
            if name not in _DATA and not table.empty:
                self._write_latex(name, tables.for_reading(table))
        self._write("report.html", as_html(self._sections, warnings))
        return self._files

    def _curves(self, stem: str, title: str, games: Sequence[Game]) -> dict[str, figures.Picture]:
        return {
            f"{stem}-{name}": learning_curves.figure(title, games, games[0].axis, average, self._looks)
            for name, average in (("median", median), ("steps", mean))
        }

    def _compare(self, comparison: Comparison, stem: str) -> None:
        if self._focus in comparison.algorithms:
            comparison = replace(comparison, focus=self._focus)
        if chances := comparison.improvements.values():
            heading = f"Probability of improvement, {self._policy} policy"
            self._table("improvement", tables.improvements(comparison), heading)
            if any(chance.interval and chance.interval[0] == chance.interval[1] for chance in chances):
                self._show(note=_NO_WIDTH)
            pictures = {f"{stem}-iqm": figures.interquartile_means(comparison, self._looks)}
            if len(chances) <= _MOST_PAIRS_DRAWN:
                pictures[f"{stem}-improvement"] = figures.improvements(comparison, self._looks)
            self._figures(pictures)

    def _write(self, name: str, text: str) -> None:
        self._files[name] = text.encode(errors="backslashreplace")  # a folder's name need not be valid UTF-8

    def _write_latex(self, stem: str, table: pd.DataFrame) -> None:
        self._write("latex/" * self._in_folders + f"{stem}.tex", as_latex(table))

    def _show(self, **part: object) -> None:
        self._sections[-1].parts.append(part)

    def _show_table(self, heading: str, table: pd.DataFrame) -> list[list[str]]:
        """Without the columns that the section's title gives."""
        lines = as_lines(tables.for_reading(table.drop(columns=tables.SUBJECT)))
        self._show(heading=heading, lines=lines)
        return lines

    def _table(self, file: str, table: pd.DataFrame, heading: str | None = None) -> None:
        if not table.empty:
            self._tables.setdefault(file, []).append(table)
            if heading:
                self._show_table(heading, table)

    def _figures(self, pictures: Mapping[str, figures.Picture], *, wide: bool = False) -> None:
        pictures = {self._figures_folder * self._in_folders + name: each for name, each in pictures.items()}
        for name, picture in pictures.items():
            self._files |= {f"{name}.{kind}": content for kind, content in picture.items()}
        self._show(pictures={name: picture["png"] for name, picture in pictures.items()}, wide=wide)

    def _stem(self, name: str) -> str:
        """A file name that LaTeX takes and that no other game has. Of a path, the last part is enough."""
        stem = plain = re.sub(r"[^a-z0-9_]+", "-", re.sub("/.*/", "", name.lower()))[:80].strip("-")
        numbers = itertools.count(2)
        while stem in self._stems:
            stem = f"{plain}-{next(numbers)}"
        self._stems.add(stem)
        return stem
