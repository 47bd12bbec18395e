"""Trains the zoo's teams and writes them into the package. Run it when the battles' rules change.

python -m tools.train_zoo FOLDER    # goes on from the runs in FOLDER
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from benchmarks.speed.every_map import HARDEST
from parl_apps import api
from parl_apps.envs.battle.maps import map_names
from parl_apps.policies import zoo
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.policy_file import PolicyFile

THRESHOLD = 0.94
"""Above 90%, so that a team also wins that share of a user's few battles."""
SEED = 0


def pack(run: RunFolder, name: str) -> None:
    whole = PolicyFile.read(run.best_policy)
    assert whole is not None
    acting = {
        key.removeprefix("agent."): array for key, array in whole.weights.items() if key.startswith("agent.")
    }
    flags = f"--stop-when-solved --success-threshold {THRESHOLD} --seed {SEED}"
    command = f"parl-apps qmix --env battle:{name} {flags}"
    team = replace(whole, weights=acting, acting_only=True, made_by=command)
    team.write(zoo.FOLDER / f"{name}.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    slowest_first = sorted(map_names()[:23], key=lambda name: name not in HARDEST)
    sweep = {
        "algorithms": ["qmix"],
        "games": [f"battle:{name}" for name in slowest_first],
        "settings": {"stop_when_solved": True, "success_threshold": THRESHOLD},
        "seeds": [SEED],
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "zoo.yaml").write_text(json.dumps(sweep))
    zoo.FOLDER.mkdir(exist_ok=True)
    for summary in api.sweep(folder / "zoo.yaml", output=folder / "runs")["runs"]:
        name = summary["env"].removeprefix("battle:")
        pack(RunFolder(Path(summary["run"])), name)
        print(f"{name}: {summary['final']['win_rate']:.1%} of fresh battles in the simulator")


if __name__ == "__main__":
    main()
