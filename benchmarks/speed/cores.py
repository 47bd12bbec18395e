"""How fully training uses the cores: steps a second, and the share of the time that they are busy.

    python -m benchmarks.speed.cores [--beside CHECKOUT] [--json]

Start-up and the final scoring are left out. CHECKOUT is another release, which runs with the same flags.
"""

import argparse
import json
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.command import family, timed_run
from parl_apps.nets.threads import THREADS_VARIABLE, n_cores
from parl_apps.runs.metrics import read_metrics

CROWD = "qmix --env battle:27m_vs_30m --steps 5e4 --test-steps 1e4 --test-episodes 8 --final-episodes 1"
UNTUNED = (
    f"{CROWD} --envs-per-actor 64 --round-steps 16 --env-steps-per-update 512 --batch-size 32 "
    "--rnn-hidden-dim 64 --mixing-embed-dim 32 --hypernet-embed-dim 64 --exploration-decay 5e-6"
)
JOBS = {"3m": "qmix", "27m_vs_30m": CROWD, "27m_vs_30m, untuned sizes": UNTUNED}


def measure(command: str, checkout: Path, threads: int) -> dict[str, float]:
    spent, samples = dict[int, float](), list[tuple[float, float]]()

    def sample(root: psutil.Process) -> None:
        for process in family(root):
            with suppress(psutil.Error):
                spent[process.pid] = sum(process.cpu_times()[:2])
        samples.append((time.time(), sum(spent.values())))

    environment = {**os.environ, "PYTHONPATH": str(checkout), THREADS_VARIABLE: str(threads)}
    with tempfile.TemporaryDirectory() as scratch:
        timed_run(command.split(), Path(scratch, "run"), sample, cwd=checkout, env=environment)
        first, *_, last = (row for row in read_metrics(Path(scratch, "run")) if row["updates"])
    seconds = last["unix_time"] - first["unix_time"]
    before, after = np.interp([first["unix_time"], last["unix_time"]], *np.transpose(samples))
    return {
        "steps_a_second": round((last["env_steps"] - first["env_steps"]) / seconds),
        "busy_share": round(float(after - before) / seconds / n_cores(), 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--json", action="store_true")
    args, here, results = parser.parse_args(), Path(__file__).resolve().parents[2], {}
    for name, command in JOBS.items():
        results[name] = measure(command, here, n_cores())
        if command == UNTUNED:
            results[f"{name}, one thread"] = measure(command, here, 1)
        elif args.beside:
            results[f"{name}, beside"] = measure(command, args.beside.resolve(), n_cores())
    print(json.dumps(results) if args.json else "\n".join(f"{name}: {row}" for name, row in results.items()))


if __name__ == "__main__":
    main()
