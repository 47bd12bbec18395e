"""What a step costs against each script, as a multiple of its cost against the stock AI.

The team plays at random, and resets are included.
"""

import argparse
import time
from collections.abc import Sequence

import numpy as np

from benchmarks.tables import Tables, new_parser, run
from parl_apps.envs.battle.env import BattleEnv
from parl_apps.envs.battle.opponents.contract import Commander, Stock
from parl_apps.envs.battle.opponents.scripts import SCRIPT_NAMES, scripts_named

MAPS = ("3m", "2s3z", "MMM2", "corridor", "27m_vs_30m")
TURNS, STEPS_A_TURN = 12, 40


class Play:
    def __init__(self, map_name: str, n_envs: int, opponents: Sequence[Commander], seed: int) -> None:
        self.env, self._rng = BattleEnv(map_name, n_envs, opponents=opponents), np.random.default_rng(seed)
        self._step = self.env.reset(np.ones(n_envs, bool), np.arange(n_envs, dtype=np.uint64))
        self.turn()  # compiles, and puts the battles out of step with each other

    def turn(self) -> float:
        spent = 0.0
        for _ in range(STEPS_A_TURN):
            mask_ENA = self._step.mask_ENA
            action_EN = (self._rng.random(mask_ENA.shape, np.float32) + mask_ENA).argmax(2)
            seed_E = self._rng.integers(2**63, size=len(mask_ENA), dtype=np.uint64)
            started = time.process_time()
            done_E = self.env.step(action_EN).done_E
            if done_E.any():
                self.env.reset(done_E, seed_E)
            spent += time.process_time() - started
        return spent


def costs(map_name: str, args: argparse.Namespace) -> dict[str, float]:
    """The opponents take turns, so that a slow spell of the machine falls on all."""
    opponents = [[Stock()], *(scripts_named(name, map_name) for name in SCRIPT_NAMES)]
    plays = [Play(map_name, args.slots, each, args.seed) for each in opponents]
    seconds_TK = np.array([[play.turn() for play in plays] for _ in range(TURNS)])
    return dict(zip(SCRIPT_NAMES, np.median(seconds_TK[:, 1:] / seconds_TK[:, :1], 0), strict=True))


def measure(args: argparse.Namespace) -> Tables:
    ratios = [ratio for name in args.maps for ratio in costs(name, args).values()]
    row = {
        "Maps": ", ".join(f"`{name}`" for name in args.maps),
        "The dearest script's step, against the stock AI's": f"{max(ratios):.2f}x",
    }
    return {"cost-of-scripts": [row]}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--maps", nargs="+", default=MAPS, metavar="MAP")
    parser.add_argument("--slots", type=int, default=64, help="battles played side by side")
    parser.add_argument("--seed", type=int, default=0)
    run(parser, measure)


if __name__ == "__main__":
    main()
