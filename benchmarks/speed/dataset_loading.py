"""What a dataset costs before the first update, and ten times that dataset: CPU time and memory.

python -m benchmarks.speed.dataset_loading [--map 2s3z] [--episodes 1000]
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.command import start
from parl_apps.envs.lookup import describe
from parl_apps.envs.settings import GameSettings
from parl_apps.replay.dataset.reading import Dataset
from parl_apps.replay.episodes import FixedEpisodes

_SLOTS = 32


def _peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def measure(env: str, warm_up: Path, path: Path) -> str:
    """Both passes: the one that checks, and the one that packs."""
    spec = describe(GameSettings(env=env))
    for each in (warm_up, path):
        began, before_mb, dataset = time.process_time(), _peak_mb(), Dataset(str(each))
        facts = dataset.measured(spec)
        buffer = FixedEpisodes(spec, _SLOTS, capacity=facts.episodes, max_bytes=facts.packed_bytes)
        for trajectory in dataset.rounds(spec, _SLOTS):
            buffer.add(trajectory)
    return (
        f"{facts.episodes:,} episodes, {facts.steps:,} steps: {time.process_time() - began:.2f} s of CPU; "
        f"packed, at most {facts.packed_bytes / 1e6:.0f} MB; the peak grew by {_peak_mb() - before_mb:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--map", default="2s3z")
    parser.add_argument("--episodes", type=int, default=1000)
    args = parser.parse_args()
    env = f"battle:{args.map}"
    with tempfile.TemporaryDirectory() as scratch:
        paths = {count: Path(scratch, f"{count}.npz") for count in (1, args.episodes, 10 * args.episodes)}
        for count, path in paths.items():
            if start(["record", "random", "--env", env, "--episodes", count, "--output", path]).wait():
                raise SystemExit("the recording failed")
        warm_up, *measured = paths.values()
        for path in measured:
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                print(fresh.submit(measure, env, warm_up, path).result(), flush=True)


if __name__ == "__main__":
    main()
