"""What an actor does for a certificate: Q values of noisy copies, or whole noisy episodes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from parl_apps.certify.attack import AttackedPolicy, Attacker
from parl_apps.envs.contract import Array, BatchEnv, Policy
from parl_apps.envs.lookup import make_env
from parl_apps.envs.settings import GameSettings
from parl_apps.policies.recipe import PolicyRecipe
from parl_apps.policies.smoothing import Bank, Smoothing
from parl_apps.rollout.episodes import NoisyPolicy, play_episodes
from parl_apps.rollout.seeds import Purpose, draw_seeds


@dataclass(frozen=True)
class SampleQ:
    obs_O: Array
    bank: Bank
    chunks: range


@dataclass(frozen=True)
class PlayNoisy:
    seed: tuple[int, ...]
    sigma: float
    episodes: int
    measure: str
    epsilon: float = 0.0


class Sampler:
    """Builds only what its requests need. `game` ends episodes at the horizon."""

    def __init__(self, recipe: PolicyRecipe, game: GameSettings, n_envs: int) -> None:
        self._recipe, self._game, self._n_envs = recipe, game, n_envs
        self._env: BatchEnv | None = None

    def __call__(self, request: SampleQ | PlayNoisy) -> Any:
        if isinstance(request, SampleQ):
            return self._smoothing.sample(request.obs_O, request.bank, request.chunks)
        return self._play(request)

    def close(self) -> None:
        if self._env is not None:
            self._env.close()

    @cached_property
    def _policy(self) -> Any:
        return self._recipe.build(self._env)

    @cached_property
    def _smoothing(self) -> Smoothing:
        return Smoothing(self._recipe.behaviour(), self._recipe.spec)

    def _play(self, request: PlayNoisy) -> list[float]:
        if self._env is None:
            self._env = make_env(self._game, self._n_envs)
        policy: Policy = NoisyPolicy(self._policy, request.sigma)
        if request.epsilon:
            attacker = Attacker(self._policy.behaviour, self._recipe.spec.discrete, request.sigma)
            policy = AttackedPolicy(policy, attacker, np.full(self._n_envs, request.epsilon))
        rng = np.random.default_rng(request.seed)
        seeds = draw_seeds(Purpose.SCORING, request.episodes, rng)
        episodes = play_episodes(self._env, policy, seeds, rng, n_envs=self._n_envs)
        return [episode.scores[request.measure] for episode in episodes]
