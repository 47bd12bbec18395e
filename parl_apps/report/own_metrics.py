"""The metrics that users' own classes report, as a table and a figure each."""

from matplotlib.ticker import EngFormatter

from parl_apps.envs.contract import Array
from parl_apps.report.figures import Looks, Picture, add_legend, drawing
from parl_apps.report.formats import Number
from parl_apps.report.groups import Game
from parl_apps.report.statistics import average_curve
from parl_apps.report.tables import Table

MOST_DRAWN = 12


def names(game: Game) -> list[str]:
    return sorted({name for runs in game.runs.values() for run in runs for name in run.own_metrics})


def _curves(game: Game, metric: str) -> dict[str, list[tuple[Array, Array]]]:
    found = {
        algorithm: [run.own_metrics[metric] for run in runs if metric in run.own_metrics]
        for algorithm, runs in game.runs.items()
    }
    return {algorithm: curves for algorithm, curves in found.items() if curves}


def table(game: Game) -> Table:
    rows = [
        {"game": game.name, "algorithm": algorithm, "runs": len(curves), "metric": metric}
        | {"env_steps": Number(f"{x:.15g}"), "mean": estimate}
        for metric in names(game)
        for algorithm, curves in _curves(game, metric).items()
        for x, estimate in zip(*average_curve(curves, is_rate=False), strict=True)
    ]
    return Table(rows)


def figure(game: Game, metric: str, looks: Looks) -> Picture:
    """A line for each run."""
    with drawing(game.title, 2.2) as (axes, picture):
        keys = {}
        for algorithm, curves in _curves(game, metric).items():
            for curve in curves:
                (keys[algorithm],) = axes.plot(*curve, linewidth=1, markersize=2, **looks[algorithm])
        axes.set(xlabel="environment steps", ylabel=metric.replace("_", " "), xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        add_legend(axes.figure, list(keys.values()), list(keys))
    return picture
