"""The policy under attack, and what the attacker may know of it."""

from dataclasses import dataclass

import numpy as np

from parl_apps.envs.contract import Floats, Policy, Step, network_input
from parl_apps.tasks.base.contract import Behaviour


@dataclass(frozen=True)
class Victim:
    """The attacker knows its weights and its memory, but none of the chance that it has yet to draw."""

    policy: Policy
    network: Behaviour | None = None
    """What it acts by, if that gives scores."""
    sigma: float = 0.0
    """Of the noise that it adds to whatever it is shown."""

    def scores(self, step: Step, memory_ENM: Floats) -> Floats:
        """`[E, N, A]`, with no noise. Without a network, all actions score alike."""
        if self.network is None:
            return np.zeros(step.mask_ENA.shape, np.float32)
        from parl_apps.nets.tensors import as_array, as_tensor  # these load Paddle
        from parl_apps.runtime.backend import paddle

        with paddle.no_grad():
            return as_array(self.network.scores(as_tensor(network_input(step.obs_ENO)), step, memory_ENM))
