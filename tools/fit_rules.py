"""Score a set of the battle simulator's constants on the real game's evidence, or look for better ones.

The evidence is the networks, random play, the heuristic, and the recorded 3m battles. Each miss is counted in
units of its own uncertainty, and the loss is their mean square. A search also fits the constants once without
each repository's networks, and the fidelity benchmark plays those networks under them.
"""

import argparse
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.fidelity.compare import MIN_REAL_EPISODES, add_evidence_flag, table
from benchmarks.fidelity.networks import LEFT_OUT, described
from benchmarks.fidelity.recorded_battles import Recording, one_step_errors
from benchmarks.fidelity.recorded_wounds import surprise
from parl_apps.envs.battle.env import BattleEnv
from parl_apps.envs.battle.fitted import Fitted
from parl_apps.envs.contract import Array
from tools import real_networks

SEED = 1
"""Its battles are not those of the fidelity benchmark."""
RANGES = {
    "glance": (0.0, 0.25),
    "widest_slide": (-0.3, 0.9),
    "wary_of_standing": (0.1, 0.9),
    "wary_of_walking": (0.0, 0.8),
    "bump": (-1.0, -0.2),
    "wary_loops": (6.0, 32.0),
    "look_ahead": (0.3, 1.3),
    "look_ahead_moving": (0.2, 1.2),
    "head_on": (-0.5, 0.8),
    "berth": (0.0, 0.8),
    "crossing": (0.2, 0.9),
    "friend_sight": (0.1, 0.7),
    "lead_loops": (1.0, 5.0),
    "brush": (0.2, 0.7),
    "keep_right": (0.0, 0.8),
    "widest_detour": (-0.95, 0.3),
    "detour_drag": (0.0, 0.7),
    "stuck_loops": (0.0, 28.0),
    "friend_foresight": (0.2, 1.0),
    "foe_foresight": (0.0, 0.8),
    "firmness": (0.3, 0.9),
    "shove": (0.0, 0.4),
    "idle_yield": (0.45, 1.0),
    "sidestep": (0.0, 0.6),
    "scan_loops": (3.0, 6.0),
    "scan_spread": (4.0, 9.0),
    "vigilance": (0.0, 0.5),
    "grudge_loops": (8.0, 32.0),
    "impatience": (0.0, 1.5),
    "call_radius": (4.0, 5.5),
    "idle_look": (0.04, 0.6),
}
"""Of the constants that the search varies. The other was read off the medivac's tracks."""
TRUSTED_LEEWAY = 0.5
"""A straight line cannot see a miss grow on both sides of the best value. Draws from the whole leeway raise
the loss by 70%, and from this share by 30%."""

_PLACE_DOUBT = {"allies": 0.004, "enemies": 0.008}
"""In cells. The enemies' moves depend on targets that the recordings do not show."""

Row = dict[str, Any]


def _row(evidence: str, measure: str, real: float, simulated: float, uncertainty: float) -> Row:
    figures = {"real": real, "simulated": simulated, "miss": (simulated - real) / uncertainty}
    return {"evidence": evidence, "repository": "", "measure": measure, **figures}


def _network_rows(evidence: Path, fitted: Fitted, episodes: int, seed: int) -> list[Row]:
    rows = []
    for policy in described(evidence):
        name, real = Path(policy["file"]).stem, policy.get("real", {})
        played = real_networks.play_network(evidence / policy["file"], policy["map"], fitted, episodes, seed)
        # A figure from an author's table, or from other runs, is no measurement of this network.
        doubt = 6 if policy["evidence"] == "own_log" else 9
        own = [_row(name, "win %", 100 * policy["real_win_rate"], 100 * played["win_rate"], doubt)]
        if real.get("length"):
            own.append(_row(name, "return", real["mean_return"], played["mean_return"], 0.8))
            own.append(_row(name, "length", real["length"], played["length"], 0.15 * real["length"]))
        rows += [row | {"repository": policy["repo"]} for row in own]
    return rows


def _random_play_rows(evidence: Path, fitted: Fitted, episodes: int, seed: int) -> list[Row]:
    rows = []
    for name, figures in json.loads((evidence / "statistics.json").read_bytes())["maps"].items():
        real = figures.get("random_play", {})
        if real.get("episodes", 0) >= MIN_REAL_EPISODES:
            env = BattleEnv(name, episodes, fitted=fitted)
            played = real_networks.play(env, real_networks.at_random(seed), seed)
            for measure, simulated in (("return", played["mean_return"]), ("length", played["length"])):
                seen = real[measure]
                uncertainty = math.hypot(seen["std"] / math.sqrt(seen["n"]), 0.05 * seen["mean"])
                rows.append(_row(f"random play on {name}", measure, seen["mean"], simulated, uncertainty))
    return rows


def _heuristic_rows(evidence: Path, fitted: Fitted, episodes: int, seed: int) -> list[Row]:
    rows, reports = [], json.loads((evidence / "statistics.json").read_bytes())["heuristic"]["win_rates"]
    for name, report in reports.items():
        if not report["status"].startswith("unconfirmed"):
            env = BattleEnv(name, episodes, fitted=fitted)
            wins = 100 * real_networks.play(env, real_networks.heuristic(env), seed)["win_rate"]
            rows.append(_row(f"heuristic on {name}", "reported win %", report["percent"], wins, 15))
    return rows


def misses(evidence: Path, recording: Recording, fitted: Fitted, episodes: int, seed: int) -> list[Row]:
    recorded = [
        _row(f"recorded {side}", "error of position", 0.0, errors["position"], _PLACE_DOUBT[side])
        for side, errors in one_step_errors(recording, fitted).items()
    ]
    return [
        *_network_rows(evidence, fitted, episodes, seed),
        *_random_play_rows(evidence, fitted, episodes, seed),
        *_heuristic_rows(evidence, fitted, episodes, seed),
        *recorded,
        _row("recorded wounds", "surprise", 0.0, surprise(recording, fitted), 3),
    ]


def _linear_fit(change_TC: Array, miss_TM: Array) -> tuple[Array, Array, Array]:
    """Each miss `M` as it is now, its slope in each constant `C`, and that slope's variance, from tries `T`.

    A try's loss is too noisy to rank it by, but the fit uses every miss of every try.
    """
    design_TC = np.column_stack([np.ones(len(change_TC)), change_TC])
    solved_CM, residual_M, *_ = np.linalg.lstsq(design_TC, miss_TM, rcond=None)
    noise_M = residual_M / (len(design_TC) - design_TC.shape[1])
    variance_CM = np.outer(np.linalg.inv(design_TC.T @ design_TC).diagonal(), noise_M)
    return solved_CM[0], solved_CM[1:], variance_CM[1:]


def best_step(change_TC: Array, miss_TM: Array, caution: float = 2.0) -> Array:
    """The change of constants that most lowers the misses."""
    now_M, slope_CM, _ = _linear_fit(change_TC, miss_TM)
    return np.linalg.solve(slope_CM @ slope_CM.T + caution**2 * np.eye(len(slope_CM)), -slope_CM @ now_M)


def leeway(change_TC: Array, miss_TM: Array) -> Array:
    """How far each constant may stray either way. An even draw within that adds 1 to the squared misses' sum
    on average, which is what one standard error does. The slopes' own noise is not counted as evidence."""
    _, slope_CM, variance_CM = _linear_fit(change_TC, miss_TM)
    return np.sqrt(3 / np.maximum((slope_CM**2 - variance_CM).sum(1), 1e-9))


def _changed(start: Fitted, value_C: Array) -> Fitted:
    return start._replace(**dict(zip(RANGES, value_C.round(2).tolist(), strict=True)))


class Search:
    """Tries `T` of constants round those that it begins with, and what each missed."""

    def __init__(self, score: Callable[[Fitted, int], list[Row]], start: Fitted, n_tries: int) -> None:
        self._start, self._start_C = start, np.array([getattr(start, name) for name in RANGES])
        self._bound_2C = np.array(list(RANGES.values())).T
        self._spread_C = np.ptp(self._bound_2C, axis=0) / 5
        value_TC = self._moved(np.random.default_rng(SEED).standard_normal((n_tries, len(RANGES))))
        tries = [score(_changed(start, value_C), seed) for seed, value_C in enumerate(value_TC, SEED + 1)]
        self._change_TC = (value_TC - self._start_C) / self._spread_C
        self._miss_TM = np.array([[row["miss"] for row in rows] for rows in tries])
        self.repository_M = np.array([row["repository"] for row in tries[0]])

    def _moved(self, change_C: Array) -> Array:
        return np.clip(self._start_C + self._spread_C * change_C, *self._bound_2C)

    def best(self, without: str | None = None) -> Fitted:
        """`without` is a repository whose networks have no say."""
        step_C = best_step(self._change_TC, self._miss_TM[:, self.repository_M != without])
        return _changed(self._start, self._moved(step_C))

    def allowed(self) -> dict[str, tuple[float, float]]:
        """The range that the evidence allows round each of the best constants."""
        step_C, leeway_C = best_step(self._change_TC, self._miss_TM), leeway(self._change_TC, self._miss_TM)
        best_C, far_2C = self._moved(step_C), self._moved(step_C + np.outer((-1, 1), leeway_C))
        bound_2C = best_C + TRUSTED_LEEWAY * (far_2C - best_C)
        return dict(zip(RANGES, map(tuple, bound_2C.T.round(2).tolist()), strict=True))


def _constant(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    if name not in Fitted._fields:
        raise argparse.ArgumentTypeError(f"{name!r} is none of {', '.join(Fitted._fields)}")
    if not math.isfinite(float(value)):
        raise argparse.ArgumentTypeError(f"{name} must be a finite number")
    return name, float(value)


def _mean_gap(rows: list[Row]) -> float:
    return float(np.mean([abs(row["simulated"] - row["real"]) for row in rows if row["measure"] == "win %"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("constants", nargs="*", type=_constant, metavar="NAME=VALUE", help="see fitted.py")
    parser.add_argument("--episodes", type=int, default=24, help="battles for each figure")
    parser.add_argument("--search", type=int, default=0, metavar="TRIES", help="first fit, over 100 or more")
    add_evidence_flag(parser)
    args = parser.parse_args()
    if 0 < args.search <= 2 * len(RANGES):
        parser.error(f"--search needs over {2 * len(RANGES)} tries to fit {len(RANGES)} constants")
    fitted, recording = Fitted(**dict(args.constants)), Recording(args.evidence, slice(150))

    def score(constants: Fitted, seed: int) -> list[Row]:
        return misses(args.evidence, recording, constants, args.episodes, seed)

    with threadpool_limits(1):
        if args.search:
            search = Search(score, fitted, args.search)
            fitted = search.best()
            folds = {name: search.best(name)._asdict() for name in sorted(set(search.repository_M) - {""})}
            LEFT_OUT.write_text(json.dumps(folds, indent=1) + "\n")
            print(f"ALLOWED: {search.allowed()}\nThe fits that leave out a repository are in {LEFT_OUT}.\n")
        rows = score(fitted, SEED)
    print(table(rows), end="\n\n")
    print(*(f"{name}={value:g}" for name, value in fitted._asdict().items()))
    print(f"loss {np.mean([row['miss'] ** 2 for row in rows]):.2f}, mean gap {_mean_gap(rows):.1f} points")


if __name__ == "__main__":
    main()
