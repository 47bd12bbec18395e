"""DDPG as the training loop sees it."""

from typing import Any

import numpy as np

from parl_apps.envs.contract import EnvSpec
from parl_apps.tasks.base.buffers import transition_replay
from parl_apps.tasks.base.contract import Task, Work, loaded_on_use
from parl_apps.tasks.ddpg.settings import DDPGSettings


class TASK(Task):
    Settings = DDPGSettings
    Behaviour = loaded_on_use("ddpg.agent", "DDPGBehaviour")
    Learner = loaded_on_use("ddpg.agent", "DDPGAgent")
    Appraiser = loaded_on_use("ddpg.appraiser", "DDPGAppraiser")
    acting_part = "actor_model"

    def misfit(self, spec: EnvSpec) -> str | None:
        if spec.action_bounds is None:
            return "its actions are discrete, and DDPG needs continuous ones"
        if spec.pixels:
            return "its observations are pictures, and DDPG's networks read vectors"
        if not np.isfinite(spec.action_bounds).all():
            return "its actions are unbounded, and DDPG's actor needs a lowest and a highest value for each"
        return None

    def memory_bytes(self, settings: Any, spec: EnvSpec) -> int:
        return transition_replay(settings, spec).full_bytes

    def work(self, settings: Any, spec: EnvSpec) -> Work:
        n_networks = 1 + settings.n_critics
        return Work(n_networks * settings.batch_size, settings.hidden_sizes, n_networks)
