"""Playing below a run's skill: with an earlier policy of it, and with random actions."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats, Policy, Step
from parl_apps.errors import UserError
from parl_apps.policies.load import PolicyRecipe
from parl_apps.rollout.episodes import RandomPolicy, having_taken

_HALVINGS = 8
_GLANCE_EPISODES, _TRIAL_EPISODES = 128, 1024
Trial = Callable[[PolicyRecipe, float, int], float]
"""A policy's mean return, given its chance of a random action and the most episodes to play."""


@dataclass(frozen=True)
class _Exploring:
    """Each agent, on its own draw, takes a random action in the place of the policy's."""

    policy: Policy
    spec: EnvSpec
    chance: float

    @property
    def memory_size(self) -> int:
        return self.policy.memory_size

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        exploring_EN = rng.random(memory_ENM.shape[:2]) < self.chance
        random_EN, _ = RandomPolicy(self.spec).act(step, memory_ENM, rng)
        action_EN, memory_ENM = self.policy.act(step, memory_ENM, rng)
        action_EN = action_EN.copy()
        action_EN[exploring_EN] = random_EN[exploring_EN]
        return action_EN, self.having_taken(action_EN, memory_ENM)

    def having_taken(self, action_EN: Array, memory_ENM: Floats) -> Floats:
        return having_taken(self.policy, action_EN, memory_ENM)


def explored(policy: Policy, spec: EnvSpec, chance: float) -> Policy:
    return _Exploring(policy, spec, chance) if chance else policy


def at_level(
    wanted: float, players: Iterable[PolicyRecipe], least_chance: float, mean_return: Trial
) -> tuple[PolicyRecipe, float]:
    """The first of `players` that returns what is wanted, and the exploration that takes the excess away."""
    highest = -math.inf
    for player in players:
        if (found := mean_return(player, least_chance, _GLANCE_EPISODES)) >= wanted:
            found = mean_return(player, least_chance, _TRIAL_EPISODES)
        if found >= wanted:
            break
        highest = max(highest, found)
    else:
        raise UserError(
            f"--mean-return {wanted:g} is out of reach: with --exploration {least_chance:g} the policy"
            f" returns only {highest:.2f}; lower either"
        )
    low, high = least_chance, 1.0
    tried = {low: found, high: mean_return(player, high, _TRIAL_EPISODES)}
    if tried[high] > wanted:
        raise UserError(
            f"--mean-return {wanted:g} is out of reach: random play returns {tried[high]:.2f}; raise it"
        )
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        tried[middle] = mean_return(player, middle, _TRIAL_EPISODES)
        low, high = (middle, high) if tried[middle] > wanted else (low, middle)
    return player, min(tried, key=lambda chance: abs(tried[chance] - wanted))
