"""`sweep smac`, watched from outside: each map's time to confirmed wins, its memory and its curves.

Its runs take a core each and play in their own processes, so a lone `qmix --stop-when-solved` is quicker, and
takes more memory for its actor and its board. A figure is the median over the seeds.
"""

import argparse
import json
import math
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.command import add_sweep_flags, family, resident_mb, swept
from benchmarks.tables import Tables, new_parser, run
from parl_apps.runs.files import write_json
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.metrics import read_metrics


class Result(NamedTuple):
    """A run that is never solved counts as endless."""

    name: str
    runs: list[RunFolder]
    steps: float
    seconds: float
    win_rate: float


class Watch:
    """The sweep's seconds and each run's peak megabytes, over all the times that it was started."""

    def __init__(self, folder: Path) -> None:
        self._file, self._last = folder / "watch.json", time.monotonic()
        kept = json.loads(self._file.read_bytes()) if self._file.exists() else {}
        self.seconds, self.peaks = kept.get("seconds", 0.0), kept.get("peaks", {})
        self._is_over = kept.get("is_over", False)

    def look(self, sweep: psutil.Process) -> None:
        for process in family(sweep)[1:]:
            with suppress(psutil.Error):
                for path in (word for word in process.cmdline() if word.startswith(str(self._file.parent))):
                    self.peaks[path] = max(self.peaks.get(path, 0), resident_mb([process]))
                    self._is_over = False
        self.keep(is_over=self._is_over)

    def keep(self, *, is_over: bool) -> None:
        """Starting a sweep that is over adds nothing to its time."""
        now = time.monotonic()
        self.seconds += 0 if self._is_over else now - self._last
        self._last = now
        write_json(self._file, {"seconds": self.seconds, "peaks": self.peaks, "is_over": is_over})


def result_of(name: str, runs: list[RunFolder]) -> Result:
    summaries = [each.read_summary() for each in runs]
    solved = [summary["solved_at"] or {} for summary in summaries]
    steps, seconds = (median(at.get(key, math.inf) for at in solved) for key in ("env_steps", "wall_seconds"))
    return Result(name, runs, steps, seconds, median(summary["final"]["win_rate"] for summary in summaries))


def draw(results: list[Result], path: Path) -> None:
    figure = Figure(figsize=(12, 5.4), layout="constrained")
    figure.suptitle("QMIX on SMAC's 23 maps, in the built-in simulator (not StarCraft II)")
    figure.supxlabel("seconds on one core; each title has the median wins and time", fontsize=10)
    *panels, key = figure.subplots(4, 6, sharey=True).flat
    for axes, result in zip(panels, results, strict=False):
        axes.axhline(0.9, color="#9aa5b1", linewidth=0.8, linestyle="--")
        for each in result.runs:
            metrics = read_metrics(each.path)
            seconds = [point["wall_seconds"] for point in metrics]
            axes.plot(seconds, [point["eval_win_rate"] for point in metrics], color="#1f6fb4", linewidth=0.8)
            final = each.read_summary()["final"]["win_rate"]
            axes.plot(seconds[-1], final, "o", color="#e08214", markersize=4, zorder=3)
        took = f"{result.seconds:.0f} s" if math.isfinite(result.seconds) else "not confirmed"
        axes.set_title(f"{result.name}: {result.win_rate:.0%}, {took}", fontsize=9)
        axes.set(xlim=0, ylim=(-0.05, 1.08))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    key.axis("off")
    names = ["90% wins", "a seed's tests", "256 fresh battles"]
    key.legend(panels[0].lines[:3], names, loc="center", frameon=False)
    figure.savefig(path, dpi=90)


def _row(result: Result, peaks: dict[str, float]) -> dict[str, str]:
    peak_mb, is_solved = max(peaks.get(str(each.path), 0) for each in result.runs), result.seconds < math.inf
    return {
        "Map": f"`{result.name}`",
        "Steps": f"{result.steps:,.0f}" if is_solved else "Not confirmed",
        "Time": f"{result.seconds:.1f} s" if is_solved else "",
        "Wins": f"{result.win_rate:.1%}",
        "Peak memory": f"{peak_mb:,.0f} MB" if peak_mb else "",
    }


def measure(args: argparse.Namespace) -> Tables:
    watch = Watch(args.folder)
    results = [result_of(name, runs["QMIX"]) for name, runs in swept("smac", args, watch.look).items()]
    watch.keep(is_over=True)
    results.sort(key=lambda result: result.seconds)
    draw(results, args.folder / "every-map.png")
    whole = {
        "The whole sweep": f"{watch.seconds / 60:.0f} min",
        "Maps confirmed": f"{sum(result.seconds < math.inf for result in results)} of {len(results)}",
        "The lowest win rate": f"{min(result.win_rate for result in results):.1%}",
    }
    return {"smac-sweep": [whole], "every-map": [_row(result, watch.peaks) for result in results]}


def main() -> None:
    parser = new_parser(__doc__, folder=True)
    add_sweep_flags(parser, [111])
    run(parser, measure)


if __name__ == "__main__":
    main()
