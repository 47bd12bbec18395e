"""How fully training uses the cores: steps a second, and the share of the time that they are busy.

Start-up and the final scoring are left out. CHECKOUT is another release, which runs with the same flags.
"""

import argparse
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.command import family, timed_run
from benchmarks.record import ROOT
from benchmarks.tables import Tables, new_parser, place, run
from parl_apps.nets.threads import THREADS_VARIABLE, n_cores
from parl_apps.runs.metrics import read_metrics

_BRIEFLY = "--final-episodes 1 --test-episodes 8 --test-steps"
JOBS = {
    "`3m`": "qmix",
    "`27m_vs_30m`": f"qmix --env battle:27m_vs_30m --steps 8e4 {_BRIEFLY} 1e4",
    "`2s3z`, `qmix-pymarl`": f"qmix --env battle:2s3z --config qmix-pymarl --steps 3e4 {_BRIEFLY} 5e3",
    "`MMM2`, `qmix-pymarl2`": f"qmix --env battle:MMM2 --config qmix-pymarl2 --steps 5e4 {_BRIEFLY} 1e4",
}


def watch(command: str, checkout: Path) -> dict[str, str]:
    spent, samples = dict[int, float](), list[tuple[float, float]]()

    def sample(root: psutil.Process) -> None:
        for process in family(root):
            with suppress(psutil.Error):
                spent[process.pid] = sum(process.cpu_times()[:2])
        samples.append((time.time(), sum(spent.values())))

    environment = {**os.environ, "PYTHONPATH": str(checkout), THREADS_VARIABLE: str(n_cores())}
    with tempfile.TemporaryDirectory() as scratch:
        timed_run(command.split(), Path(scratch, "run"), sample, cwd=checkout, env=environment)
        first, *_, last = (row for row in read_metrics(Path(scratch, "run")) if row["updates"])
    seconds = last["unix_time"] - first["unix_time"]
    before, after = np.interp([first["unix_time"], last["unix_time"]], *np.transpose(samples))
    return {
        "Steps a second": f"{(last['env_steps'] - first['env_steps']) / seconds:,.0f}",
        "Use of the cores": f"{(after - before) / seconds / n_cores():.0%}",
    }


def measure(args: argparse.Namespace) -> Tables:
    checkouts = {"": ROOT} | ({", beside": args.beside} if args.beside else {})
    rows = [
        {"Run": name + label, **watch(f"{command} --seed {args.seed}", checkout)}
        for name, command in JOBS.items()
        for label, checkout in checkouts.items()
    ]
    return {"whole-training": rows}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--beside", type=place, metavar="CHECKOUT")
    parser.add_argument("--seed", type=int, default=101)
    run(parser, measure)


if __name__ == "__main__":
    main()
