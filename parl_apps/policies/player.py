"""A trained policy for a user's own game loop."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from parl_apps.config import trust
from parl_apps.envs.contract import Array
from parl_apps.errors import UserError
from parl_apps.policies.certified import CertifiedRecipe
from parl_apps.policies.evaluate import PlaySettings
from parl_apps.policies.load import PolicyRecipe
from parl_apps.policies.own import PolicySource
from parl_apps.tasks.base.contract import opening_step


class Player:
    """Plays one game greedily, and keeps the agents' memory from step to step."""

    def __init__(self, recipe: PolicyRecipe, seed: int | None = 0) -> None:
        self._spec, self._policy, self._rng = recipe.spec, recipe.build(), np.random.default_rng(seed)
        self.reset()

    def reset(self) -> None:
        """Call when an episode starts."""
        self._memory_ENM = np.zeros((1, self._spec.n_agents, self._policy.memory_size), np.float32)

    def act(self, obs: ArrayLike, mask: ArrayLike | None = None) -> Array:
        """The action for one observation; in a team game, a row of each for every agent."""
        spec, obs_NO = self._spec, np.asarray(obs)
        team = (spec.n_agents,) if spec.n_agents > 1 else ()
        mask_NA = np.ones((*team, spec.n_actions), bool) if mask is None else np.asarray(mask, bool)
        for name, given, needed in (("obs", obs_NO, spec.obs_shape), ("mask", mask_NA, (spec.n_actions,))):
            if given.shape != (*team, *needed):
                raise UserError(f"{name} has shape {given.shape}, but {spec.name} needs {(*team, *needed)}")
        if spec.pixels and obs_NO.dtype.kind == "f":  # Noisy frames are not whole numbers.
            obs_NO = obs_NO.astype(np.float32) / np.float32(255)
        else:
            obs_NO = obs_NO.astype(np.uint8 if spec.pixels else np.float32)
        step = opening_step(spec, obs_NO.reshape(1, spec.n_agents, *spec.obs_shape))
        step = replace(step, mask_ENA=mask_NA.reshape(1, spec.n_agents, -1))
        action_EN, self._memory_ENM = self._policy.act(step, self._memory_ENM, self._rng)
        return action_EN[0] if team else action_EN[0, 0]


@trust.takes_trust_code
def load_policy(policy: PolicySource, **settings: Any) -> Player:
    """A run folder, a weights file or a certificate's smoothed policy, ready to `act`."""
    options = PlaySettings.parse(settings)
    recipe = options.open(policy, plays_its_game=False)
    if isinstance(recipe, CertifiedRecipe):
        # The proof needs noise that an attacker cannot foresee.
        return Player(recipe, options.seed if "seed" in options.model_fields_set else None)
    if not (recipe.has_network or recipe.is_own):
        raise UserError(f"{policy} is a baseline, which only `evaluate` and `replay` play")
    return Player(recipe)
