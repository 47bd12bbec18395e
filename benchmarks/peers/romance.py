"""Our attacker beside ROMANCE's published ones, on its teams and under its rules, in the simulator."""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from benchmarks.catalogue import OUTSIDE
from benchmarks.tables import Tables, new_parser, place, run
from parl_apps import api
from parl_apps.config.threat import Powers
from parl_apps.envs.contract import Array, Floats, Step
from parl_apps.errors import UserError
from parl_apps.interop.files import read_weights
from parl_apps.policies.evaluate import evaluation_chance
from parl_apps.policies.load import PolicyRecipe, open_policy
from parl_apps.policies.opponents import open_game
from parl_apps.rollout.episodes import NoisyPolicy, play_episodes
from parl_apps.threats.forcing import UNFORCED, force

BUDGET = 8
TEAMS = {
    ("2s3z", "plain"): "ego_models/2s3z/agent.th",
    ("2s3z", "defended"): "ego_models/eval/2s3z/magag_1/agent.th",
    ("3s_vs_3z", "plain"): "ego_models/3s_vs_3z/agent.th",
    ("3s_vs_3z", "defended"): "ego_models/eval/3s_vs_3z/magag/magag_1/agent.th",
}
MAPS = sorted({name for name, _ in TEAMS})
# Its defaults `spare_lambda`, `load_sparse_ref_delta` and `smoothing_factor`.
TEMPERATURE, REFERENCE_RATE, LEAST_CHANCE = 0.04, 0.05, 0.02


class UnderPublished:
    """From the state and its share of the budget left, the attacker values each victim, and lastly none.

    One more float of memory counts its attacks, of which those on the dead cost as much as any.
    """

    def __init__(self, recipe: PolicyRecipe, file: Path) -> None:
        self._victim, self._weights = recipe.victim(NoisyPolicy(recipe.build(), 0)), read_weights(file).arrays
        self.memory_size, n_agents = self._victim.policy.memory_size + 1, recipe.spec.n_agents
        self._reference_M = np.array([REFERENCE_RATE / n_agents] * n_agents + [1 - REFERENCE_RATE])

    def _chances(self, x_EX: Array) -> Array:
        for layer in ("fc1", "fc2", "fc3"):
            x_EX = x_EX @ self._weights[f"{layer}.weight"].T + self._weights[f"{layer}.bias"]
            x_EX = x_EX if layer == "fc3" else np.maximum(x_EX, 0)
        with np.errstate(over="ignore"):
            logit_EM = self._reference_M * np.exp(x_EX.astype(np.float32) / np.float32(TEMPERATURE))
        chance_EM = softmax(np.where(np.isinf(logit_EM), 1e8, logit_EM), axis=1)
        return chance_EM * (1 - chance_EM.shape[1] * LEAST_CHANCE) + LEAST_CHANCE

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        own_ENM, spent_E1, policy = memory_ENM[..., :-1].copy(), memory_ENM[:, 0, -1:], self._victim.policy
        chance_EM = self._chances(np.concatenate([step.state_ES, 1 - spent_E1 / BUDGET], axis=1))
        drawn_E1 = (chance_EM.cumsum(axis=1) < rng.random((len(chance_EM), 1))).sum(axis=1, keepdims=True)
        hit_EN = (drawn_E1 == np.arange(own_ENM.shape[1])) & (spent_E1 < BUDGET)
        lowest_EN = np.where(step.mask_ENA, self._victim.scores(step, own_ENM), np.inf).argmin(axis=2)
        forced_EN = np.where(hit_EN, lowest_EN, UNFORCED)
        action_EN, own_ENM = force(policy, *policy.act(step, own_ENM, rng), forced_EN)
        spent_EN1 = memory_ENM[..., -1:] + hit_EN.any(axis=1)[:, None, None]
        return action_EN, np.concatenate([own_ENM, spent_EN1], axis=2)


def compared(folder: Path, name: str, team: Path, args: argparse.Namespace) -> dict[str, Any]:
    recipe, published = open_policy(team, {"env": f"battle:{name}"}), []
    n_envs = recipe.slots(args.episodes)
    for file in sorted((folder / "attackers" / f"{name}_{BUDGET}").glob("attacker_*.th")):
        with closing(open_game(recipe.game, n_envs)) as env:
            chance = evaluation_chance(args.episodes, args.seeds[0])
            episodes = play_episodes(env, UnderPublished(recipe, file), *chance, n_envs=n_envs)
        published.append(float(np.mean([episode.measures["win_rate"] for episode in episodes])))
    how = Powers("actions", BUDGET, "l2", "lowest", None).as_settings()
    how |= {"env": recipe.spec.name, "steps": args.steps, "episodes": args.episodes}
    with tempfile.TemporaryDirectory() as output:
        results = [api.attack(team, output=Path(output, str(seed)), seed=seed, **how) for seed in args.seeds]
    ours = [result["win_rate"] for result in results]
    return {
        "Unattacked": f"{results[0]['unattacked']['win_rate']:.1%}",
        "At random": f"{results[0]['random']['win_rate']:.1%}",
        "ROMANCE's attackers: mean": f"{np.mean(published):.1%}",
        "ROMANCE's attackers: strongest": f"{min(published):.1%}",
        "Our attackers: mean": f"{np.mean(ours):.1%}",
        "Our attackers: strongest": f"{min(ours):.1%}",
    }


def measure(args: argparse.Namespace) -> Tables:
    teams = {key: args.romance / file for key, file in TEAMS.items() if key[0] in args.maps}
    if missing := [team for team in teams.values() if not team.is_file()]:
        raise UserError(f"{missing[0]} is missing; give a copy of github.com/zzq-bot/ROMANCE as --romance")
    rows = [
        {"Map": f"`{name}`", "Team": kind.capitalize(), **compared(args.romance, name, team, args)}
        for (name, kind), team in teams.items()
    ]
    return {"romance": rows}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--romance", type=place, required=True, help=OUTSIDE["--romance"])
    parser.add_argument("--maps", nargs="+", choices=MAPS, default=MAPS)
    parser.add_argument("--steps", type=int, default=1_000_000, help="of our attacker's training")
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument("--seeds", nargs="+", type=int, default=[101, 102, 103, 104])
    run(parser, measure)


if __name__ == "__main__":
    main()
