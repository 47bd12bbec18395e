"""What a step costs against each script, as a multiple of its cost against the stock AI. Takes a minute.

python -m benchmarks.speed.scripts [MAP ...] [--json]

The team plays at random, and resets are included. `own` is the part that goes on choosing the orders: the
rest is the engine, whose work depends on how many units are alive and walking.
"""

import argparse
import json
import time
from collections.abc import Sequence

import numpy as np

from parl_apps.envs.battle.env import BattleEnv
from parl_apps.envs.battle.opponents.contract import Commander, Stock
from parl_apps.envs.battle.opponents.scripts import SCRIPT_NAMES, scripts_named

MAPS = ("3m", "2s3z", "MMM2", "corridor", "27m_vs_30m")
TARGET = 1.2
TURNS, STEPS_A_TURN = 12, 40


class Timed:
    def __init__(self, commander: Commander) -> None:
        self.name, self.by_agents, self.memory_size = commander.name, False, commander.memory_size
        self._commander, self.seconds = commander, 0.0

    def command(self, *arguments: object) -> None:
        started = time.process_time()
        self._commander.command(*arguments)
        self.seconds += time.process_time() - started


class Play:
    def __init__(self, map_name: str, n_envs: int, opponents: Sequence[Commander]) -> None:
        self.env, self._rng = BattleEnv(map_name, n_envs, opponents=opponents), np.random.default_rng(0)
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


def costs(map_name: str, n_envs: int) -> dict[str, dict[str, float]]:
    """The opponents take turns, so that a slow spell of the machine falls on all."""
    opponents = {"stock": [Stock()]} | {name: scripts_named(name, map_name) for name in SCRIPT_NAMES}
    plays = {name: Play(map_name, n_envs, each) for name, each in opponents.items()}
    seconds_TK = np.array([[play.turn() for play in plays.values()] for _ in range(TURNS)])
    times_K = np.median(seconds_TK / seconds_TK[:, :1], 0)
    results = {}
    for name, times in zip(SCRIPT_NAMES, times_K[1:].tolist(), strict=True):
        timed = [Timed(each) for each in opponents[name]]
        play = Play(map_name, n_envs, timed)
        for each in timed:
            each.seconds = 0.0
        whole = sum(play.turn() for _ in range(2))
        own = times * sum(each.seconds for each in timed) / whole
        results[name] = {"times_stock": round(times, 2), "own": round(own, 2), "met": times <= TARGET}
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("maps", nargs="*", default=MAPS, metavar="MAP")
    parser.add_argument("--slots", type=int, default=64, help="battles played side by side")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    args = parser.parse_args()
    results = {}
    for map_name in args.maps:
        results[map_name] = costs(map_name, args.slots)
        if not args.json:
            shown = (
                f"{name} {each['times_stock']:.2f} (own {each['own']:.2f})"
                for name, each in results[map_name].items()
            )
            print(f"{map_name:16}", *shown, sep="  ", flush=True)
    if args.json:
        print(json.dumps(results))


if __name__ == "__main__":
    main()
