"""PPO as the training loop sees it."""

from typing import Any

import numpy as np

from parl_apps.envs.contract import EnvSpec
from parl_apps.tasks.base.contract import Task, Work, loaded_on_use
from parl_apps.tasks.ppo.settings import PPOSettings

_COPIES_OF_A_STATE = 4  # masked, joined to the observation, scaled, and in a minibatch
_LAYERS_OF_A_MAT_BLOCK = 25  # in the encoder and the decoder together, with their norms


def _by_method(**places: tuple[str, str]) -> Any:
    """A method that is not named takes PPO's class."""

    def build(settings: PPOSettings, spec: EnvSpec) -> Any:
        module, name = places.get(settings.team_method, places["ppo"])
        return loaded_on_use(f"ppo.{module}", name)(settings, spec)

    return staticmethod(build)


class TASK(Task):
    Settings = PPOSettings
    Behaviour = _by_method(ppo=("agent", "PPOBehaviour"), mat=("mat", "MATBehaviour"))
    Learner = _by_method(ppo=("agent", "PPOAgent"), happo=("happo", "HAPPOAgent"), mat=("mat", "MATAgent"))
    Appraiser = _by_method(ppo=("appraiser", "PPOAppraiser"), mat=("appraiser", "MATAppraiser"))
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
        rows, width = super().work(settings, spec).rows, settings.hidden_sizes[-1]
        if settings.team_method == "mat":
            return Work(rows // settings.minibatches, (width,) * _LAYERS_OF_A_MAT_BLOCK * settings.mat_blocks)
        widths = (*settings.hidden_sizes, *[3 * width] * settings.recurrent)
        return Work(rows, widths, 2 * len(settings.inputs(spec).spec.groups))
