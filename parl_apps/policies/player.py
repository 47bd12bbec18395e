"""A policy for a user's own game loop."""

from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from parl_apps.config import trust
from parl_apps.envs.contract import Array, BatchEnv, EnvSpec, Floats, Policy, Scripted, Step
from parl_apps.envs.lookup import is_battle
from parl_apps.envs.opponents import STOCK
from parl_apps.errors import UserError
from parl_apps.policies.certified import CertifiedRecipe
from parl_apps.policies.evaluate import PlaySettings
from parl_apps.policies.load import BASELINES, PolicyRecipe
from parl_apps.policies.own import PolicySource
from parl_apps.policies.witness import Witness
from parl_apps.tasks.base.contract import opening_step


@runtime_checkable
class OpenGame(Protocol):
    """One of the public wrappers of a built-in game."""

    @property
    def batch_env(self) -> BatchEnv: ...


@dataclass(frozen=True)
class _WithinMasks:
    """A battle's script stops where it would walk into a wall."""

    policy: Policy

    @property
    def memory_size(self) -> int:
        return self.policy.memory_size

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        action_EN, memory_ENM = self.policy.act(step, memory_ENM, rng)
        is_available_EN = np.take_along_axis(step.mask_ENA, action_EN[..., None], axis=2)[..., 0]
        return np.where(is_available_EN, action_EN, step.mask_ENA.argmax(axis=2)), memory_ENM


class Player:
    """Plays greedily, and keeps the agents' memory from step to step."""

    def __init__(
        self, name: str, policy: Policy, spec: EnvSpec, seed: int | None, n_games: int | None = None
    ) -> None:
        """With `n_games`, everything that it takes and gives has a first axis of that length."""
        self._name, self._spec, self._rng = name, spec, np.random.default_rng(seed)
        self._policy, self._witness = Witness.inside(policy)
        self._axes = (*[n_games or 0] * bool(n_games), *[spec.n_agents] * (spec.n_agents > 1))
        self._memory_ENM = np.zeros((n_games or 1, spec.n_agents, policy.memory_size), np.float32)
        self._is_blind = name in BASELINES and is_battle(spec.name)

    def reset(self, which: ArrayLike | None = None) -> None:
        """Call when an episode starts. Of a vector of games, `which` flags those that start one."""
        which_E = np.ones(len(self._memory_ENM), bool) if which is None else np.asarray(which)
        if which_E.dtype != bool or which_E.shape != self._memory_ENM.shape[:1]:
            raise UserError(f"reset takes {len(self._memory_ENM)} booleans, one for each game, or nothing")
        self._memory_ENM = np.where(which_E[:, None, None], np.float32(0), self._memory_ENM)

    def act(self, obs: ArrayLike, mask: ArrayLike | None = None) -> Array:
        """The action for one observation; in a team game, a row of each for every agent."""
        spec, axes, rows = self._spec, self._axes, self._memory_ENM.shape[:2]
        if self._is_blind and mask is None:
            raise UserError(f"{self._name} needs the masks of available actions: act(obs, mask)")
        # A battle's baselines read no observation, so one with more columns will do.
        obs_ENO = np.zeros((*axes, *spec.obs_shape)) if self._is_blind else np.asarray(obs)
        mask_ENA = np.ones((*axes, spec.n_actions), bool) if mask is None else np.asarray(mask, bool)
        for name, given, needed in (("obs", obs_ENO, spec.obs_shape), ("mask", mask_ENA, (spec.n_actions,))):
            if given.shape != (*axes, *needed):
                raise UserError(f"{name} has shape {given.shape}, but {spec.name} needs {(*axes, *needed)}")
        if spec.pixels and obs_ENO.dtype.kind == "f":  # Noisy frames are not whole numbers.
            obs_ENO = obs_ENO.astype(np.float32) / np.float32(255)
        else:
            obs_ENO = obs_ENO.astype(np.uint8 if spec.pixels else np.float32)
        step = opening_step(spec, obs_ENO.reshape(*rows, *spec.obs_shape))
        step = replace(step, mask_ENA=mask_ENA.reshape(*rows, -1))
        action_EN, self._memory_ENM = self._policy.act(step, self._memory_ENM, self._rng)
        return action_EN.reshape((*axes, *action_EN.shape[2:]))[()]

    def scores(self) -> Floats:
        """Every action's score at the latest `act`, shaped as the mask: a value, or under PPO a logit.

        The action taken was the best of the available ones.
        """
        if self._witness.action_EN is None:
            raise UserError("scores() gives the scores behind the latest action, so call act first")
        each = [self._witness.scores(slot) for slot in range(len(self._memory_ENM))]
        if each[0] is None:
            raise UserError(f"{self._name} does not act on a network's scores")
        return np.array(each).reshape(*self._axes, -1)


def _baseline(recipe: PolicyRecipe, env: BatchEnv | None) -> Policy:
    if recipe.source == "random" or not is_battle(recipe.spec.name):
        return recipe.build(env)
    if not isinstance(env, Scripted):
        raise UserError(
            "a battle's heuristic reads the game itself, so give it a simulated one that is open, as in "
            'load_policy("heuristic", env=game) after game = api.StarCraft2Env("3m")'
        )
    return _WithinMasks(env.heuristic(within_masks=True))  # type: ignore[call-arg]


@trust.takes_trust_code
def load_policy(policy: PolicySource, **settings: Any) -> Player:
    """Open any policy that `evaluate` takes, as an object with `reset`, `act` and `scores`.

    `env` may also be a built-in game that is open.
    """
    game = getattr(settings.get("env"), "unwrapped", settings.get("env"))
    env = game.batch_env if isinstance(game, OpenGame) and not isinstance(game, type) else None
    if env and env.spec.side_N:
        raise UserError("that game has two armies, and a policy plays one; open it without opponent='rival'")
    # The open game brings its own opponent, so of rivals' two armies only one plays.
    options = PlaySettings.parse(settings | ({"env": env.spec.name, "opponent": STOCK} if env else {}))
    recipe, n_games = (
        options.open(policy, plays_its_game=False),
        getattr(game, "num_envs", None) if env else None,
    )
    if not (recipe.has_network or recipe.is_own or isinstance(recipe, CertifiedRecipe)):
        return Player(recipe.source, _baseline(recipe, env), recipe.spec, options.seed, n_games)
    if recipe.is_own and n_games:
        raise UserError(f"{recipe.source} plays one game at a time; give env= the game's name")
    # A proof needs noise that an attacker cannot foresee.
    is_secret = isinstance(recipe, CertifiedRecipe) and "seed" not in options.model_fields_set
    return Player(recipe.source, recipe.build(), recipe.spec, None if is_secret else options.seed, n_games)
