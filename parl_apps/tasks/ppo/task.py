"""PPO as the training loop sees it."""

from typing import Any

import numpy as np

from parl_apps.envs.contract import EnvSpec
from parl_apps.tasks.base.contract import Task, Work, loaded_on_use
from parl_apps.tasks.ppo.settings import PPOSettings

_COPIES_OF_A_STATE = 4  # masked, joined to the observation, scaled, and in a minibatch


class TASK(Task):
    Settings = PPOSettings
    Behaviour = loaded_on_use("ppo.agent", "PPOBehaviour")
    Learner = loaded_on_use("ppo.agent", "PPOAgent")
    Appraiser = loaded_on_use("ppo.appraiser", "PPOAppraiser")
    acting_part = "actor"

    def misfit(self, spec: EnvSpec) -> str | None:
        if spec.pixels:
            return "its observations are pixels, and PPO's networks read vectors"
        if spec.action_bounds is not None and not np.isfinite(spec.action_bounds).all():
            return "its actions are unbounded, and PPO needs a lowest and a highest value for each"
        return None

    def score_meaning(self, settings: Any) -> str:
        return "probability"

    def memory_bytes(self, settings: Any, spec: EnvSpec) -> int:
        """It has no buffer, but a central critic may be given the state once for each agent."""
        per_agent = settings.critic == "central" and (settings.agent_specific_state or not spec.state_size)
        n_shared = (spec.state_size or spec.n_agents * spec.obs_shape[0]) * per_agent
        return 4 * _COPIES_OF_A_STATE * settings.round_steps * settings.n_slots * spec.n_agents * n_shared

    def work(self, settings: Any, spec: EnvSpec) -> Work:
        widths = (*settings.hidden_sizes, *[3 * settings.hidden_sizes[-1]] * settings.recurrent)
        return Work(super().work(settings, spec).rows, widths, 2 * len(spec.groups))
