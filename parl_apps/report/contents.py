"""Every file of a report, made in memory so that a failure leaves no half of one."""

import itertools
import json
import re
from collections.abc import Mapping, Sequence

from parl_apps.report import figures, learning_curves, own_metrics, tables
from parl_apps.report.formats import as_csv, as_latex, as_text
from parl_apps.report.groups import Comparison, Game, measure_label, same_maps
from parl_apps.report.marl_eval import marl_eval_json
from parl_apps.report.page import Page
from parl_apps.report.run import Policy, Warn
from parl_apps.report.statistics import BOOTSTRAP_DRAWS, mean, median

_POLICIES: tuple[Policy, ...] = ("last", "best")
_DATA = ("curves", "metrics")  # too long to print
_ENOUGH_RUNS = 5
_MOST_PAIRS_DRAWN = 28  # of eight algorithms; more would not fit a page
_NO_WIDTH = (
    "An interval of no width says only that these runs all rank alike. It is no certainty: with three runs "
    "each, one of two equal algorithms sweeps the other one time in ten."
)
_RIVALS = " Each run's side met that run's own rivals, so a higher score may mean only weaker ones."
_METHODS = {
    "Scores": "The last policy is the one that training ended with, which papers report. The best is the one "
    "that did best in an evaluation on the way. Both are scored on fresh episodes when the run ends; where "
    "the last one was not, as in another project's run, the end of its curve stands in. The interval of one "
    "run, or of a baseline, is over episodes; that of an algorithm is over its runs.",
    "Curves": "The greedy evaluations during training, unsmoothed, over finished runs: their median with the "
    "quartiles, and their mean with Student's interval. Both end where the shortest run does; longer runs go "
    "on as thin lines. Wall time depends on the machine, and on what else ran on it.",
    "IQM and probability of improvement": "The interquartile mean is the mean of the middle half of the "
    "runs. The probability of improvement is the chance that a run of one algorithm beats a run of the "
    f"other, with ties counted half. Their intervals are percentiles of {BOOTSTRAP_DRAWS:,} bootstrap draws "
    "of the runs within each game.",
    "Across games": "Only games of one family are pooled, so a simulator's scores never mix with a real "
    "game's. Each game weighs the same. Win rates are taken as they are; other scores are scaled so that 0 "
    "and 1 are the worst and the best that any of these runs reached on that game.",
}


def _caution(comparison: Comparison) -> str:
    fewest = min((len(runs) for game in comparison.games for runs in game.counted.values()), default=0)
    if fewest == 0:
        return " No run has finished, so there are no final scores yet."
    if fewest == 1:
        return " An algorithm with one run has no interval, and one run proves no ranking."
    if fewest < _ENOUGH_RUNS:
        return f" With only {fewest} runs, bootstrap intervals are too narrow; use {_ENOUGH_RUNS} or more."
    return ""


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # a folder's name need not be valid UTF-8


class Contents:
    def __init__(self, games: Sequence[Game], policy: Policy) -> None:
        """`policy` is the one by which algorithms are ranked."""
        self._looks, self._policy, self._page = figures.looks_for(games), policy, Page()
        self._files: dict[str, bytes] = {}
        self._rows: dict[str, list[tables.Row]] = {}
        self._stems: set[str] = set()

    def add_overview(self, games: Sequence[Game]) -> None:
        self._page.section("At a glance", "Medians over the finished runs, with their quartiles.")
        for policy in _POLICIES:
            if table := tables.games_by_algorithms(games, policy):
                self._page.table(f"The {policy} policy", table[0])
                self._files[f"{policy}-policy.tex"] = _encoded(as_latex(table[0]))
                self._files[f"{policy}-policy.csv"] = _encoded(as_csv(table[1]))
        if 1 < len(games) <= learning_curves.MOST_PANELS:
            self._figures({self._stem("all-games"): learning_curves.panels(games, self._looks)}, wide=True)
        for name, group in same_maps(games).items():
            stem = self._stem(f"{name}-real-and-simulated")
            title = f"{name}: {' and '.join(dict.fromkeys(str(game.arena) for game in group))}"
            self._figures(self._curves(stem, title, group))

    def add_game(self, game: Game) -> str:
        """Returns the scores as text."""
        comparison, stem = Comparison(game.name, [game], self._policy), self._stem(game.name)
        about = f"Measured by {measure_label(game.measure)}; means with 95% intervals.{_caution(comparison)}"
        about += _RIVALS * bool(game.side)
        self._page.section(game.title, about)
        scores, text = tables.scores(game), [game.title, about]
        self._table("scores", scores)
        for policy in _POLICIES:
            if (part := tables.of_policy(scores, policy)).rows:
                self._page.table(f"The {policy} policy", part.for_reading())
                text += [f"The {policy} policy:", as_text(part.for_reading())]
        self._table("curves", tables.curves(game))
        pictures = self._curves(stem, game.title, [game])
        if any("wall_seconds" in run.columns for run in game.all_runs):
            pictures[f"{stem}-time"] = learning_curves.figure(
                game.title, [game], "wall_seconds", mean, self._looks
            )
        self._figures(pictures)
        self._compare(comparison, stem)
        self._table("metrics", own_metrics.table(game))
        for metric in own_metrics.names(game)[: own_metrics.MOST_DRAWN]:
            self._figures({self._stem(f"{stem}-{metric}"): own_metrics.figure(game, metric, self._looks)})
        self._table("runs", tables.runs(game), "Runs")
        self._table("certificates", tables.certificates(game), "Certificates")
        return "\n".join([*text, ""])

    def add_suite(self, suite: Comparison, warn: Warn) -> None:
        content = json.dumps(marl_eval_json(suite, warn), indent=1)
        self._files[self._stem(f"marl-eval-{suite.name}") + ".json"] = content.encode()
        if len(suite.games) > 1:
            titles = "; ".join(game.title for game in suite.games)
            self._page.section(f"Across games: {suite.name}", f"{titles}.{_caution(suite)}")
            heading = f"Interquartile mean of {measure_label(suite.measure)}, {self._policy} policy"
            self._table("aggregates", tables.aggregates(suite), heading)
            self._compare(suite, self._stem(f"across-{suite.name}"))

    def finish(self, warnings: list[str]) -> dict[str, bytes]:
        """Each file by its name."""
        self._page.section(
            "Method", "A median comes with its quartiles; every other interval is a 95% interval."
        )
        for title, text in _METHODS.items():
            self._page.note(text, title)
        files = {
            f"{name}.csv": as_csv(tables.Table(rows).for_computing()) for name, rows in self._rows.items()
        }
        printable = {name: tables.Table(rows) for name, rows in self._rows.items() if name not in _DATA}
        scores = printable.pop("scores")
        printable |= {f"scores-{policy}": tables.of_policy(scores, policy) for policy in _POLICIES}
        for name, table in printable.items():
            if table.rows:
                files[f"{name}.tex"] = as_latex(table.for_reading(with_games=True))
        files["report.html"] = self._page.html(warnings)
        return self._files | {name: _encoded(text) for name, text in files.items()}

    def _curves(self, stem: str, title: str, games: Sequence[Game]) -> dict[str, figures.Picture]:
        return {
            f"{stem}-{name}": learning_curves.figure(title, games, "env_steps", average, self._looks)
            for name, average in (("median", median), ("steps", mean))
        }

    def _compare(self, comparison: Comparison, stem: str) -> None:
        if chances := comparison.improvements.values():
            heading = f"Probability of improvement, {self._policy} policy"
            self._table("improvement", tables.improvements(comparison), heading)
            if any(chance.interval and chance.interval[0] == chance.interval[1] for chance in chances):
                self._page.note(_NO_WIDTH)
            pictures = {f"{stem}-iqm": figures.interquartile_means(comparison, self._looks)}
            if len(chances) <= _MOST_PAIRS_DRAWN:
                pictures[f"{stem}-improvement"] = figures.improvements(comparison, self._looks)
            self._figures(pictures)

    def _table(self, file: str, table: tables.Table, heading: str | None = None) -> None:
        if table.rows:
            self._rows.setdefault(file, []).extend(table.rows)
            if heading:
                self._page.table(heading, table.for_reading())

    def _figures(self, pictures: Mapping[str, figures.Picture], *, wide: bool = False) -> None:
        for name, picture in pictures.items():
            self._files |= {f"{name}.{kind}": content for kind, content in picture.items()}
        self._page.figures({name: picture["png"] for name, picture in pictures.items()}, wide)

    def _stem(self, name: str) -> str:
        """A file name that LaTeX takes and that no other game has. Of a path, the last part is enough."""
        stem = plain = re.sub(r"[^a-z0-9_]+", "-", re.sub("/.*/", "", name.lower()))[:80].strip("-")
        numbers = itertools.count(2)
        while stem in self._stems:
            stem = f"{plain}-{next(numbers)}"
        self._stems.add(stem)
        return stem
