"""Whether agents that differ, and rivals, are learned. Needs `mpe2`, unless other games are named.

A side's score against its trained rival says little, so each side plays against random agents instead.
"""

import argparse
import json
import tempfile
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from benchmarks.command import temporary_trust
from parl_apps import api
from parl_apps.envs.contract import Array, Flags, Floats, Policy, Step
from parl_apps.envs.lookup import make_env
from parl_apps.policies.load import open_policy
from parl_apps.rollout.episodes import RandomPolicy, play_episodes

GAMES = ("pettingzoo:mpe2.simple_speaker_listener_v4", "pettingzoo:mpe2.simple_tag_v4")
EPISODES, N_GAMES = 200, 20


@dataclass(frozen=True)
class PartlyTrained:
    trained: Policy
    random: Policy
    is_trained_N: Flags

    @property
    def memory_size(self) -> int:
        return self.trained.memory_size

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        action_EN, memory_ENM = self.trained.act(step, memory_ENM, rng)
        action_EN[:, ~self.is_trained_N] = self.random.act(step, memory_ENM, rng)[0][:, ~self.is_trained_N]
        return action_EN, memory_ENM


def returns(run: str) -> dict[str, dict[str, float]]:
    """Each side's, when it alone is trained and when nobody is."""
    recipe = open_policy(run, {})
    side_N = np.array(recipe.spec.side_N or ["team"] * recipe.spec.n_agents)
    with closing(make_env(recipe.game, N_GAMES)) as env:

        def return_N(is_trained_N: Flags) -> Array:
            policy = PartlyTrained(recipe.build(env), RandomPolicy(recipe.spec), is_trained_N)
            episodes = play_episodes(env, policy, range(EPISODES), np.random.default_rng(0), n_envs=N_GAMES)
            return np.mean([episode.return_N for episode in episodes], axis=0)

        random_N = return_N(np.zeros(len(side_N), bool))
        return {
            side: {
                "trained": return_N(side_N == side)[side_N == side].mean(),
                "random": random_N[side_N == side].mean(),
            }
            for side in dict.fromkeys(side_N.tolist())
        }


@temporary_trust()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=GAMES, metavar="GAME")
    parser.add_argument("--task", choices=["ppo", "ddpg"], default="ppo")
    parser.add_argument("--steps", type=int, default=150_000)
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    args = parser.parse_args()
    results = {}
    for game in args.games:
        with tempfile.TemporaryDirectory() as run:
            api.train(args.task, env=game, steps=args.steps, seed=args.seed, actors=0, output=run)
            results[game] = returns(run)
    print(json.dumps(results, indent=None if args.json else 2))


if __name__ == "__main__":
    main()
