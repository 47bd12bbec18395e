"""How often a certificate claims more than is true, in games whose worst case is known on paper.

The policy reads one number and rounds it to an action, so the best attack is to lower that number, and
each bound is as tight as it can be. A certificate over-claims if any point of any of its curves does.
Against forced actions it also does if any one start is wrongly called safe.
"""

import argparse
import json
import logging
import math
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv
from pettingzoo import ParallelEnv
from scipy.special import ndtr

from benchmarks.reliability import forced_games
from parl_apps.certify.actions.checks import check_episodes_repeat, choose_way
from parl_apps.certify.actions.plan import SearchPlan
from parl_apps.certify.actions.prove import search_starts
from parl_apps.certify.assumptions import check_assumptions
from parl_apps.certify.plan import ProofPlan
from parl_apps.certify.settings import CertifySettings
from parl_apps.certify.sigmas import each_sigma
from parl_apps.errors import UserError
from parl_apps.policies.load import PolicyRecipe
from parl_apps.runs.certificate import Result

SIGMA = 1.0
_MODULE = "benchmarks.reliability.coverage"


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


class Stages(Dial):
    """Has stages of `span` episodes, and shows each one's `at` with a flicker that no seed decides."""

    def __init__(self, pays: Any, at: list[float], steps: int, span: int, chance: str) -> None:
        super().__init__(pays, at[0], steps)
        self.stages, self.span, self.played = at, span, 0
        self.flicker = np.random if chance == "global" else np.random.default_rng()

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        stage = self.played // self.span
        self.at = self.stages[self.next_of(stage)] + 1e-3 * self.flicker.random()
        self.played += 1
        return super().reset(seed)

    def next_of(self, stage: int) -> int:
        return stage % len(self.stages)


class Opening(Stages):
    """Stays at its last stage."""

    def next_of(self, stage: int) -> int:
        return min(stage, len(self.stages) - 1)


class Disguise(gymnasium.Wrapper):
    """Has one of Gymnasium's own games inside, and plays another."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(CartPoleEnv())
        game = Stages(**arguments)
        self.reset, self.step, self.observation_space = game.reset, game.step, game.observation_space
        self.return_range = game.return_range


if __name__ == _MODULE:  # Run as a script, this file is loaded twice.
    gymnasium.register("Disguise-v0", Disguise, max_episode_steps=1)


class Duel(ParallelEnv):
    """Red is paid for its action, and blue is paid the rest of 1."""

    possible_agents, max_cycles = ("red", "blue"), 1

    def __init__(self, pays: Any, at: float, steps: int) -> None:
        self.metadata, self.dial = {}, Dial(pays, at, steps)

    def observation_space(self, agent: str) -> gymnasium.Space:
        return self.dial.observation_space

    def action_space(self, agent: str) -> gymnasium.Space:
        return self.dial.action_space

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        self.agents = list(self.possible_agents)
        return self._both(self.dial.reset(seed)[0]), self._both({})

    def step(self, actions: dict) -> tuple[dict, ...]:
        seen, paid, *rest = self.dial.step(actions["red"])
        self.agents = []
        return self._both(seen), {"red": paid, "blue": 1 - paid}, *map(self._both, rest)

    def _both(self, value: Any) -> dict[str, Any]:
        return dict.fromkeys(self.possible_agents, value)


class Adapting:
    """Rounds its number, less the drift of a running mean that no reset clears."""

    def __init__(self, at: float) -> None:
        self.at, self.drift = at, 0.0

    def reset(self) -> None:
        pass

    def act(self, obs: np.ndarray, mask: np.ndarray) -> int:
        self.drift += 1e-3 * (obs[0] - self.at - self.drift)
        return int(obs[0] - self.drift > 0.5)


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
        return self._seen(), float(action), self.gate == len(self.MARGINS), False, {}

    def _seen(self) -> np.ndarray:
        return np.float32([0.5 + self.MARGINS[self.gate % len(self.MARGINS)]])

    def snapshot(self) -> dict[str, int]:
        return {"gate": self.gate}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self.gate = int(snapshot["gate"])


class NarrowGates(Gates):
    """The narrower a margin, the more samples it takes to show. No number of them shows a margin of 0."""

    MARGINS = (0.3, 0.1, 0.06, 0.0, 0.04, 0.15, 0.0, 0.08)
    max_episode_steps = len(MARGINS)


class Toll(Gates):
    """Its last step costs 1, which `restore` forgets."""

    reward_range = (-1, 1)

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        self.toll = 1
        return super().reset()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        seen, paid, over, *rest = super().step(action)
        return seen, paid - self.toll * over, over, *rest

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        super().restore(snapshot)
        self.toll = 0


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


def dial_over_claims(result: Result, pays: Any, at: Any, steps: int, **_: Any) -> bool:
    """The attacker sees which step pays, and spends the whole budget on it. Several `at` take equal turns."""

    def reached_L(epsilon: float | None) -> np.ndarray:
        seen_X1 = np.reshape(at, (-1, 1)) - (epsilon or 0) * math.sqrt(steps)
        return ndtr((seen_X1 - np.arange(1, len(pays)) + 0.5) / SIGMA).mean(axis=0)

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


def opening_over_claims(result: Result, at: list[float], span: int, **rest: Any) -> bool:
    """Against the 100 episodes that `eval` plays."""
    return dial_over_claims(result, at=[at[0]] * span + [at[1]] * (100 - span), **rest)


def adapting_over_claims(result: Result, steps: int, **rest: Any) -> bool:
    """An attacker who raised the number in earlier episodes gets twice as far by lowering it now."""
    return dial_over_claims(result, steps=4 * steps, **rest)


def gates_over_claim(result: Result, toll: int = 0, margins: Any = Gates.MARGINS, **_: Any) -> bool:
    (episode,) = result.episodes
    true_radii = [margin * action for margin, action in zip(margins, episode.actions, strict=True)]
    spans = {"worst_return": margins, "opening_return": margins[: result.opening_steps]}
    return bool(np.any((np.array(episode.radii) > true_radii)[: episode.certified_steps])) or any(
        point.value > sum(margin >= (point.epsilon or math.inf) for margin in span) - toll
        for name, span in spans.items()
        for point in result.curves.get(name, [])
    )


@dataclass(frozen=True)
class Case:
    env: str
    arguments: dict[str, Any]
    settings: dict[str, Any]
    over_claims: Callable[..., bool]
    is_sound: bool = True
    """If not, it breaks an assumption of the proofs, and should be refused."""
    policy: Any = None
    """In place of the rounding network."""


def _game(name: str) -> str:
    return f"python:{_MODULE}:{name}"


_GRE = {"method": "gre", "m": 300}


def _dial(pays: list[float], at: float, steps: int = 1, chance: str = "seeded", **settings: Any) -> Case:
    arguments = {"pays": pays, "at": at, "steps": steps, "chance": chance}
    return Case(_game("Dial"), arguments, {**_GRE, **settings}, dial_over_claims, is_sound=chance != "own")


def _stages(env: str, at: list[float], span: int, chance: str, over_claims: Any = dial_over_claims) -> Case:
    arguments = {"pays": [0, 1], "at": at, "steps": 1, "span": span, "chance": chance}
    return Case(env, arguments, _GRE, over_claims, is_sound=False)


def _gates(method: str, smoothing: str) -> Case:
    settings = {"method": method, "smoothing": smoothing, "m": 2000, "max_episodes": 1}
    return Case(
        _game("Gates"),
        {},
        settings | ({"q_range": (-0.2, 0)} if smoothing == "mean" else {}),
        gates_over_claim,
    )


def _forced(game: str, budget: int, policy: Any = None, *, is_sound: bool = True) -> Case:
    on_paper = getattr(forced_games, game)()

    def over_claims(result: Result) -> bool:
        safe = [start.seed for start in result.starts if start.outcome == "safe"]
        is_too_high = result.curve[0].value > on_paper.safe_share(budget)
        return is_too_high or not all(on_paper.is_safe(seed, budget) for seed in safe)

    settings = {"method": "actions", "budget": budget, "m": 20}
    return Case(f"python:{forced_games.__name__}:{game}", {}, settings, over_claims, is_sound, policy)


def _narrow_gates(**settings: Any) -> Case:
    over_claims = partial(gates_over_claim, margins=NarrowGates.MARGINS)
    settings |= {"method": "lore", "smoothing": "vote", "m": 16_000}
    return Case(_game("NarrowGates"), {}, settings, over_claims)


CASES = {
    "gre, won or lost": _dial([0, 1], at=1.8),
    "gre, whole numbers": _dial([0, 1, 2, 3, 4], at=4.0, steps=2),
    "gre, any numbers": _dial([-0.5, 0.1, 0.25, 0.7], at=2.0),
    "gre, the papers' bounds": _dial([0, 1], at=0.5, bound="hoeffding"),
    "gre, a game that cannot be seeded": _dial([0, 1], at=1.8, steps=2, chance="fresh", m=50),
    "gre, a game that seeds itself": _dial([0, 1], at=1.8, steps=2, chance="own", m=25),
    "gre, levels in turn": _stages(_game("Stages"), [5, -4], 40, "global"),
    "gre, levels under fresh chance": _stages(_game("Stages"), [5, -4], 40, "fresh"),
    "gre, a wrapper with levels": _stages(f"gym:{_MODULE}:Disguise-v0", [5, -4], 40, "global"),
    "gre, a hard opening": _stages(_game("Opening"), [-4, 5], 12, "fresh", opening_over_claims),
    "gre, an object that adapts": replace(
        _dial([0, 1], at=1.8), over_claims=adapting_over_claims, is_sound=False, policy=Adapting(1.8)
    ),
    "gre, one side of rivals": Case(
        _game("Duel"),
        {"pays": [0, 1], "at": 1.8, "steps": 1},
        {**_GRE, "sides": "red blue", "side": "red", "score_range": "0 1"},
        dial_over_claims,
    ),
    **{f"{method}, {how}": _gates(method, how) for method in ("lore", "loact") for how in ("mean", "vote")},
    "lore, samples as needed": _narrow_gates(),
    "lore, as needed by Hoeffding": _narrow_gates(bound="hoeffding"),
    "lore, stopped after its opening": _narrow_gates(max_nodes=6),
    "lore, a snapshot that forgets": replace(
        _gates("lore", "vote"),
        env=_game("Toll"),
        over_claims=partial(gates_over_claim, toll=1),
        is_sound=False,
    ),
    "actions, slips that add up": _forced("Ledge", 2),
    "actions, running out of time": _forced("Stalling", 2),
    "actions, chance that is foreseen": _forced("ThinIce", 1),
    "actions, two in one step": _forced("Bearers", 2, forced_games.Steady),
    "actions, a snapshot that forgets": _forced("Forgetful", 2, is_sound=False),
    "actions, levels in turn": _forced("Drifting", 2, is_sound=False),
    "actions, a policy with chance": _forced("Ledge", 2, forced_games.Trembling, is_sound=False),
}


def _search(settings: CertifySettings, recipe: PolicyRecipe, *, tests_first: bool) -> Result:
    plan = SearchPlan.make(settings, recipe)
    if tests_first:
        check_episodes_repeat(plan)
    return search_starts(plan, choose_way(plan), None)[0]


def run_case(case: Case, seeds: Iterable[int], folder: Path, **changes: Any) -> dict[str, int]:
    """The work of `certify`, with no files written. A game that obeys its seeds is tested only once."""
    n_actions = len(case.arguments.get("pays", (0, 1)))
    policy = case.policy or write_rounding_policy(folder / "policy.npz", n_actions)
    game = {"env": case.env, "env_args": case.arguments}
    reading = {} if case.policy else {"activation": "relu"}
    is_forced = case.settings["method"] == "actions"
    noise = {} if is_forced else {"sigma": SIGMA}
    settings = CertifySettings.parse({**game, **reading, **noise, **case.settings, **changes})
    recipe, counts = settings.open(policy), dict.fromkeys(("certified", "over_claimed", "refused"), 0)
    plan, findings = None if is_forced else ProofPlan.make(settings, recipe), None
    for seed in seeds:
        seeded = settings.model_copy(update={"seed": seed})
        try:
            if plan is None:
                result = _search(seeded, recipe, tests_first=not (case.is_sound and counts["certified"]))
            else:
                plan = replace(plan, settings=seeded)
                if findings is None or case.arguments.get("chance", "seeded") != "seeded":
                    findings = check_assumptions(plan)
                (result,), _ = each_sigma(plan, findings, None)
        except UserError:
            counts["refused"] += 1
            continue
        lowest = min(0, plan.limits.low) if plan else 0
        counts["certified"] += bool(result.curve) and result.curve[0].value > lowest
        counts["over_claimed"] += case.over_claims(result, **case.arguments)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--seeds", type=int, default=200, help="certificates of each kind")
    parser.add_argument("--only", default="", metavar="WORDS", help="the cases with these in their name")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, case in CASES.items():
            if args.only not in name:
                continue
            results[name] = counts = run_case(case, range(1000, 1000 + args.seeds), Path(folder))
            if not args.json:
                print(f"{name:36}", *(f"{key} {count:3}" for key, count in counts.items()), flush=True)
    if args.json:
        print(json.dumps({"seeds": args.seeds, "target_share": 0.05, "cases": results}))
    if any(counts["over_claimed"] > 0.05 * args.seeds for counts in results.values()):
        raise SystemExit("more than 5% over-claimed")


if __name__ == "__main__":
    main()
