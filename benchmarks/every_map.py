"""`sweep smac`, watched from outside: each map's time to 90% wins, its memory, its picture and its team.

    python -m benchmarks.every_map FOLDER [--scale X] [--picture FILE] [--zoo] [--json]

The sweep goes on from what FOLDER holds. Its runs take a core each and play in their own processes, so a lone
`qmix --stop-when-solved` is quicker, and takes more memory for its actor and its board.
"""

import argparse
import json
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.command import family, resident_mb, start
from benchmarks.fidelity import table
from parl_apps.policies import zoo
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.metrics import read_metrics
from parl_apps.runs.policy_file import PolicyFile

HARD = ("5m_vs_6m", "8m_vs_9m", "10m_vs_11m", "25m", "3s_vs_5z", "bane_vs_bane", "2c_vs_64zg")
HARDEST = ("MMM2", "corridor", "6h_vs_8z", "3s5z_vs_3s6z", "27m_vs_30m")
TARGET_MINUTES = dict.fromkeys(HARD, 10) | dict.fromkeys(HARDEST, 20)
EASY_MINUTES = 2
Row = dict[str, Any]


def watch_sweep(folder: Path) -> dict[str, float]:
    """The peak megabytes of each run that trained, by its folder."""
    sweep, peaks = start(["sweep", "smac", "--no-board", "--output", folder]), dict[str, float]()
    while sweep.poll() is None:
        for process in family(sweep)[1:]:
            with suppress(psutil.Error):
                for run in (word for word in process.cmdline() if word.startswith(str(folder))):
                    peaks[run] = max(peaks.get(run, 0), resident_mb([process]))
        time.sleep(1)
    if sweep.returncode:
        raise SystemExit(f"the sweep exited with {sweep.returncode}")
    return peaks


def measure(run: RunFolder, scale: float, peak_mb: float | None) -> Row:
    summary = run.read_summary()
    name, solved = summary["env"].removeprefix("battle:"), summary["solved_at"]
    seconds, target = solved and solved["wall_seconds"], 60 * scale * TARGET_MINUTES.get(name, EASY_MINUTES)
    return {
        "map": name,
        "seed": summary["seed"],
        "steps to 90%": solved and solved["env_steps"],
        "seconds": solved and round(seconds),
        "target": round(target),
        "win %": 100 * summary["final"]["win_rate"],
        "peak MB": peak_mb and round(peak_mb),
        "met": bool(solved) and seconds <= target and summary["final"]["win_rate"] >= 0.9,
    }


def draw(runs: list[RunFolder], rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(12, 5.2), layout="constrained")
    figure.suptitle("QMIX on SMAC's 23 maps, in the built-in simulator (not StarCraft II)")
    figure.supxlabel("minutes on one core", fontsize=10)
    *panels, key = figure.subplots(4, 6, sharey=True).flat
    by_time = sorted(zip(runs, rows, strict=True), key=lambda pair: pair[0].read_summary()["wall_seconds"])
    for axes, (run, row) in zip(panels, by_time, strict=True):
        metrics = read_metrics(run.path)
        minutes = [point["wall_seconds"] / 60 for point in metrics]
        axes.plot(minutes, [point["eval_win_rate"] for point in metrics], color="#1f6fb4", linewidth=1.2)
        axes.plot(minutes[-1], row["win %"] / 100, "o", color="#e08214", markersize=5)
        axes.axhline(0.9, color="#9aa5b1", linewidth=0.8, linestyle="--")
        axes.set_title(f"{row['map']}: {row['win %']:.0f}%", fontsize=10)
        axes.set(xlim=0, ylim=(-0.05, 1.08))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    key.axis("off")
    key.legend(panels[0].lines, ["wins in tests", "256 fresh battles", "90%"], loc="center", frameon=False)
    figure.savefig(path, dpi=90)


def pack_team(run: RunFolder, row: Row) -> None:
    whole = PolicyFile.read(run.best_policy)
    assert whole is not None
    acting = {
        name.removeprefix("agent."): array
        for name, array in whole.weights.items()
        if name.startswith("agent.")
    }
    command = f"parl-apps qmix --env battle:{row['map']} --stop-when-solved --seed {row['seed']}"
    zoo.FOLDER.mkdir(exist_ok=True)
    team = replace(whole, weights=acting, acting_only=True, made_by=command)
    team.write(zoo.FOLDER / f"{row['map']}.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--scale", type=float, default=1, help="how much slower this machine is")
    parser.add_argument("--picture", type=Path, help="draw the curves in this file")
    parser.add_argument("--zoo", action="store_true", help="make these teams the package's")
    parser.add_argument("--json", action="store_true", help="print the rows as JSON")
    args = parser.parse_args()
    peaks = watch_sweep(args.folder)
    runs = [RunFolder(path) for path in sorted(args.folder.glob("*/*/seed-0"))]
    rows = [measure(run, args.scale, peaks.get(str(run.path))) for run in runs]
    print(json.dumps(rows) if args.json else table(rows))
    if args.picture:
        draw(runs, rows, args.picture)
    for run, row in zip(runs, rows, strict=True) if args.zoo else ():
        pack_team(run, row)


if __name__ == "__main__":
    main()
