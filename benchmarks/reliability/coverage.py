"""How often a certificate claims more than is true, in games whose worst case is known on paper.

The policy reads one number and rounds it to an action, so the best attack is to lower that number, and
each bound is as tight as it can be. A certificate over-claims if any point of any of its curves does.
"""

import argparse
import json
import logging
import math
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from scipy.special import ndtr

from parl_apps.certify.assumptions import check_assumptions
from parl_apps.certify.plan import ProofPlan
from parl_apps.certify.settings import CertifySettings
from parl_apps.certify.sigmas import each_sigma
from parl_apps.errors import UserError
from parl_apps.runs.certificate import Result

SIGMA = 1.0


class Dial(gymnasium.Env):
    """Shows `at`. One step of the episode, which the game picks by chance, pays for the action taken."""

    observation_space = gymnasium.spaces.Box(-99, 99, (1,))

    def __init__(self, pays: Any = (0, 1), at: float = 2.0, steps: int = 1, chance: str = "seeded") -> None:
        self.pays, self.at, self.max_episode_steps = pays, at, steps
        self.action_space, self.return_range = gymnasium.spaces.Discrete(len(pays)), (pays[0], pays[-1])
        self.own = None if chance == "seeded" else np.random.default_rng(None if chance == "fresh" else 0)

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.left = int((self.own or self.np_random).integers(self.max_episode_steps))
        return np.float32([self.at]), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.left -= 1
        return np.float32([self.at]), self.pays[action] * (self.left < 0), self.left < 0, False, {}


class Gates(gymnasium.Env):
    """Each step pays 1 for action 1, which the policy takes unless its number falls by the step's margin."""

    MARGINS = (0.5, 1.5, 1.0)
    observation_space, action_space = Dial.observation_space, gymnasium.spaces.Discrete(2)
    max_episode_steps, reward_range, random_steps = 3, (0, 1), False

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        self.gate = 0
        return self._seen(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.gate += 1
        return self._seen(), float(action), self.gate == 3, False, {}

    def _seen(self) -> np.ndarray:
        return np.float32([0.5 + self.MARGINS[self.gate % 3]])

    def snapshot(self) -> dict[str, int]:
        return {"gate": self.gate}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self.gate = int(snapshot["gate"])


def write_rounding_policy(path: Path, n_actions: int) -> Path:
    """Q(x, a) is -(x - a)^2 / 2, but for a term that all actions share."""
    actions, centre = np.arange(n_actions), (n_actions - 1) / 2
    slope_A = actions - centre
    arrays = {
        "0.weight": [[1], [-1]],
        "0.bias": [-centre, centre],
        "2.weight": np.stack([slope_A, -slope_A], axis=1),
        "2.bias": -(slope_A**2) / 2,
    }
    np.savez(path, **{name: np.float32(array) for name, array in arrays.items()})
    return path


def dial_over_claims(result: Result, pays: Any, at: float, steps: int, **_: Any) -> bool:
    """The attacker sees which step pays, and spends the whole budget on it."""

    def reached_L(epsilon: float | None) -> np.ndarray:
        return ndtr((at - (epsilon or 0) * math.sqrt(steps) - np.arange(1, len(pays)) + 0.5) / SIGMA)

    return any(
        point.value
        > 1e-7  # rewards are kept as float32
        + (
            pays[np.sum(reached_L(point.epsilon) >= 0.5)]
            if name == "percentile_median"
            else pays[0] + np.diff(pays) @ reached_L(point.epsilon)
        )
        for name, curve in result.curves.items()
        for point in curve
    )


def gates_over_claim(result: Result, **_: Any) -> bool:
    (episode,) = result.episodes
    true_radii = [margin * action for margin, action in zip(Gates.MARGINS, episode.actions, strict=True)]
    worst = result.curves.get("worst_return", [])
    return bool(np.any((np.array(episode.radii) > true_radii)[: episode.certified_steps])) or any(
        point.value > sum(margin >= (point.epsilon or math.inf) for margin in Gates.MARGINS)
        for point in worst
    )


@dataclass(frozen=True)
class Case:
    game: str
    arguments: dict[str, Any]
    settings: dict[str, Any]
    over_claims: Callable[..., bool]


def _dial(pays: list[float], at: float, steps: int = 1, chance: str = "seeded", **settings: Any) -> Case:
    arguments = {"pays": pays, "at": at, "steps": steps, "chance": chance}
    return Case("Dial", arguments, {"method": "gre", "m": 300, **settings}, dial_over_claims)


def _gates(method: str, smoothing: str) -> Case:
    settings = {"method": method, "smoothing": smoothing, "m": 2000, "max_episodes": 1}
    return Case(
        "Gates", {}, settings | ({"q_range": (-0.2, 0)} if smoothing == "mean" else {}), gates_over_claim
    )


CASES = {
    "gre, won or lost": _dial([0, 1], at=1.8),
    "gre, whole numbers": _dial([0, 1, 2, 3, 4], at=4.0, steps=2),
    "gre, any numbers": _dial([-0.5, 0.1, 0.25, 0.7], at=2.0),
    "gre, the papers' bounds": _dial([0, 1], at=0.5, bound="hoeffding"),
    "gre, a game that cannot be seeded": _dial([0, 1], at=1.8, steps=2, chance="fresh", m=50),
    "gre, a game that seeds itself": _dial([0, 1], at=1.8, steps=2, chance="own", m=25),
    **{f"{method}, {how}": _gates(method, how) for method in ("lore", "loact") for how in ("mean", "vote")},
}


def run_case(case: Case, seeds: Iterable[int], folder: Path, **changes: Any) -> dict[str, int]:
    """The work of `certify`, with no files written. A game that obeys its seeds is tested only once."""
    policy = write_rounding_policy(folder / "policy.npz", len(case.arguments.get("pays", (0, 1))))
    game = {"env": f"python:benchmarks.reliability.coverage:{case.game}", "env_args": case.arguments}
    settings = CertifySettings.parse({**game, "sigma": SIGMA, **case.settings, **changes})
    recipe, counts = settings.open(policy), dict.fromkeys(("certified", "over_claimed", "refused"), 0)
    plan, findings = ProofPlan.make(settings, recipe), None
    for seed in seeds:
        plan = replace(plan, settings=settings.model_copy(update={"seed": seed}))
        try:
            if findings is None or case.arguments.get("chance") in ("fresh", "own"):
                findings = check_assumptions(plan)
            (result,), _ = each_sigma(plan, findings.one_copy, None)
        except UserError:
            counts["refused"] += 1
            continue
        counts["certified"] += bool(result.curve) and result.curve[0].value > min(0, plan.limits.low)
        counts["over_claimed"] += case.over_claims(result, **case.arguments)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--seeds", type=int, default=200, help="certificates of each kind")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, case in CASES.items():
            results[name] = counts = run_case(case, range(1000, 1000 + args.seeds), Path(folder))
            if not args.json:
                print(f"{name:36}", *(f"{key} {count:3}" for key, count in counts.items()), flush=True)
    if args.json:
        print(json.dumps({"seeds": args.seeds, "target_share": 0.05, "cases": results}))
    if any(counts["over_claimed"] > 0.05 * args.seeds for counts in results.values()):
        raise SystemExit("more than 5% over-claimed")


if __name__ == "__main__":
    main()
