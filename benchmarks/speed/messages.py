"""What messages cost: a training step's processor time, as a multiple of a silent one's.

Each run has its map's preset, and `ppo` a GRU. They take turns on one thread, each playing some rounds and
making the updates owed for them. Play stays random, so that all meet like episodes. A figure is the median
over the seeds' turns.
"""

import argparse
import os
import statistics
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.tables import Tables, new_parser, run
from parl_apps.nets.threads import THREADS_VARIABLE
from parl_apps.tasks.base.plugins import make_learner
from parl_apps.training.actor import Actor, RoundRequest
from parl_apps.training.plan import Plan

CASES = ("qmix:3m", "qmix:2s3z", "qmix:MMM2", "qmix:27m_vs_30m", "ppo:2s3z")
PLACES = ("none", "before", "after", "inside")
STEPS_IN_A_TURN = 4000


def turns(task: str, game: str, place: str, seed: int) -> Iterator[float]:
    """The seconds that a step took in each turn, playing and learning."""
    flags = {"env": f"battle:{game}", "messages": place, "actors": 0, "lr": 1e-9, "seed": seed}
    plan = Plan.new(task, None, flags | ({"recurrent": True} if task == "ppo" else {}))
    settings, rng, games, steps, number = plan.settings, np.random.default_rng(seed), None, 0, 0
    learner, actor = make_learner(plan.task, settings, plan.spec), Actor(task, settings, plan.spec)
    while True:
        began, first, n_updates = time.process_time(), steps, 0
        while steps < first + STEPS_IN_A_TURN or not n_updates:
            how = settings.round_steps, 1.0, games, [], learner.learns_from_what_was_seen
            result = actor(RoundRequest(learner.acting_weights(), number, 0, *how))
            games, number = result.games, number + 1
            steps += int((~result.trajectory.closing_TE).sum())
            learner.absorb(result.trajectory)
            while learner.update(steps, rng) is not None:
                n_updates += 1
        yield (time.process_time() - began) / (steps - first)


def _row(case: str, args: argparse.Namespace) -> dict[str, str]:
    task, _, game = case.partition(":")
    taken = []
    for seed in args.seeds:
        runs = {place: turns(task, game, place, seed) for place in PLACES}
        taken += [{place: next(each) for place, each in runs.items()} for _ in range(args.turns + 1)][1:]
    ratios = {f"`{p}`": f"{statistics.median(t[p] / t['none'] for t in taken):.2f}x" for p in PLACES[1:]}
    return {"Team": f"{'MAPPO with a GRU' if task == 'ppo' else 'QMIX'} on `{game}`", **ratios}


def measure(args: argparse.Namespace) -> Tables:
    os.environ[THREADS_VARIABLE] = "1"
    return {"cost-of-messages": [_row(case, args) for case in args.cases]}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--cases", nargs="+", default=CASES, metavar="TASK:MAP")
    parser.add_argument("--seeds", nargs="+", type=int, default=[201, 202, 203])
    parser.add_argument("--turns", type=int, default=3)
    run(parser, measure)


if __name__ == "__main__":
    main()
