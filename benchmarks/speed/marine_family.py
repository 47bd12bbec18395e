"""Trains one team on three marine maps, and scores it on nine that it has never seen.

    python -m benchmarks.speed.marine_family FOLDER [--task ppo] [--json] [FLAGS of the task]

The maps are ODIS's "marine-hard" family. A FOLDER that holds a finished run is only scored. Scores are the
simulator's, on 256 fresh battles of each map.
"""

import argparse
import json
from pathlib import Path

from benchmarks.command import timed_run
from parl_apps import api
from parl_apps.runs.folder import RunFolder

TRAINED_ON = "battle:3m,5m_vs_6m,9m_vs_10m"
UNSEEN = "battle:4m,5m,10m,12m,7m_vs_8m,8m_vs_9m,10m_vs_11m,10m_vs_12m,13m_vs_15m"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--task", default="qmix", choices=["qmix", "ppo"])
    parser.add_argument("--json", action="store_true")
    args, flags = parser.parse_known_args()
    run, result = RunFolder(args.folder), {}
    if not run.summary.exists():
        timed = timed_run([args.task, "--env", TRAINED_ON, "--no-board", *flags], args.folder)
        result = {name: timed[name] for name in ("command_seconds", "env_steps", "peak_mb")}
    scored = {
        "trained on": run.read_summary()["final"],
        "unseen": api.evaluate(run.path, env=UNSEEN, episodes=256),
    }
    for group, scores in scored.items():
        result |= {name: round(100 * each["win_rate"], 1) for name, each in scores["by_map"].items()}
        result[f"mean of the maps {group}"] = round(100 * scores["win_rate"], 1)
    print(json.dumps(result) if args.json else "\n".join(f"{name}: {x}" for name, x in result.items()))


if __name__ == "__main__":
    main()
