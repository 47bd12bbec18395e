"""What an actor does for a certificate: Q values of noisy copies, or whole noisy episodes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from typing import Any

import numpy as np

from parl_apps.certify.budget_attack import Scout, Spender, Survey
from parl_apps.certify.tactics import Tactic, cued_tactics
from parl_apps.envs.contract import Array, BatchEnv, Flags, Floats, Policy, Seeds, Step
from parl_apps.envs.settings import GameSettings
from parl_apps.policies.load import PolicyRecipe
from parl_apps.policies.opponents import open_game
from parl_apps.policies.smoothing import Bank, Smoothing
from parl_apps.rollout.episodes import NoisyPolicy, play_episodes
from parl_apps.rollout.seeds import Purpose, draw_seeds


@dataclass(frozen=True)
class PlayNoisy:
    seed: tuple[int, ...]
    sigma: float
    episodes: int
    measure: str
    tactics: tuple[Tactic, ...] = ()
    """Of an attack. The slots take them in turn."""
    budget: float = 0.0


@dataclass(frozen=True)
class Played:
    score_M: Array
    length_M: Array
    slot_M: list[int]


class _Booked:
    """A game that notes which slot each seed was played in."""

    def __init__(self, env: BatchEnv) -> None:
        self.spec, self.step, self.close = env.spec, env.step, env.close
        self._env = env
        self.slots: dict[int, int] = {}

    def reset(self, which_E: Flags, seed_E: Seeds) -> Step:
        self.slots.update(zip(seed_E[which_E].tolist(), np.flatnonzero(which_E).tolist(), strict=True))
        return self._env.reset(which_E, seed_E)


class Sampler:
    """Builds only what its requests need. `game` ends episodes at the horizon."""

    def __init__(self, recipe: PolicyRecipe, game: GameSettings, n_envs: int) -> None:
        self._recipe, self._game, self._n_envs = recipe, game, n_envs

    def __call__(self, request: Callable[["Sampler"], Any]) -> Any:
        """A request is one of the public methods below, with its arguments bound."""
        return request(self)

    def close(self) -> None:
        if "_env" in vars(self):
            self._env.close()

    @cached_property
    def _env(self) -> BatchEnv:
        return open_game(self._game, self._n_envs)

    @cached_property
    def _policy(self) -> Any:
        return self._recipe.build(self._env)

    @cached_property
    def _smoothing(self) -> Smoothing:
        return Smoothing(self._recipe.behaviour(), self._recipe.spec)

    def _scout(self, sigma: float) -> Scout:
        return Scout(self._policy.behaviour, self._recipe.spec.discrete, sigma)

    def q_values(self, obs_O: Array, bank: Bank, chunks: range) -> tuple[list[Floats], float]:
        return self._smoothing.sample(obs_O, bank, chunks)

    def find_tactics(self, seed: tuple[int, ...], sigma: float) -> list[Tactic]:
        survey = Survey(NoisyPolicy(self._policy, sigma), self._scout(sigma), self._n_envs)
        rng = np.random.default_rng(seed)
        seeds = draw_seeds(Purpose.SCORING, self._n_envs, rng)
        play_episodes(self._env, survey, seeds, rng, n_envs=self._n_envs)
        return cued_tactics({name: np.array(cue_TE) for name, cue_TE in survey.cues.items()})

    def play(self, request: PlayNoisy) -> Played:
        policy: Policy = NoisyPolicy(self._policy, request.sigma)
        if request.tactics:
            tactics = list(islice(cycle(request.tactics), self._n_envs))
            policy = Spender(policy, self._scout(request.sigma), tactics, request.budget)
        rng = np.random.default_rng(request.seed)
        seeds = draw_seeds(Purpose.SCORING, request.episodes, rng)
        env: Any = _Booked(self._env)
        episodes = play_episodes(env, policy, seeds, rng, n_envs=self._n_envs)
        return Played(
            np.array([episode.scores[request.measure] for episode in episodes]),
            np.array([episode.length for episode in episodes]),
            [env.slots[seed] for seed in seeds.tolist()],
        )
