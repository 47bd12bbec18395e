"""The one definition of a forced action, for attacks, training and certificates.

Every agent first acts as usual, on its true observation. The attacker then replaces some of the choices by
other available actions, and each replacement costs one of its budget. The game plays the replacements. An
agent's hidden state is what it would have been, and its last action is the one that the game played, as in
ROMANCE. A policy that keeps its own memory, as a user's class does, is told nothing.
"""

import numpy as np

from parl_apps.envs.contract import Array, Flags, Floats, Policy
from parl_apps.rollout.episodes import having_taken

UNFORCED = -1


def forcible(mask_ENA: Flags, chosen_EN: Array) -> Flags:
    """`[E, N, A]`: the actions that may replace the chosen ones."""
    return mask_ENA & (np.arange(mask_ENA.shape[-1]) != chosen_EN[..., None])


def force(policy: Policy, chosen_EN: Array, memory_ENM: Floats, forced_EN: Array) -> tuple[Array, Floats]:
    """The actions to play and the next memory, from those that `policy.act` gave."""
    action_EN = np.where(forced_EN == UNFORCED, chosen_EN, forced_EN)
    return action_EN, having_taken(policy, action_EN, memory_ENM)
