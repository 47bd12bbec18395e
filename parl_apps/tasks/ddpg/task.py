"""DDPG as the training loop sees it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from parl_apps.envs.contract import EnvSpec
from parl_apps.tasks.contract import Task
from parl_apps.tasks.ddpg.settings import DDPGSettings
from parl_apps.tasks.off_policy import check_columns, make_replay

if TYPE_CHECKING:
    from parl_apps.tasks.ddpg.agent import DDPGAgent

MODEL_PARTS = ("actor_model", "critic_model", "policy", "value", "get_actor_params", "get_critic_params")


def misfit(spec: EnvSpec) -> str | None:
    if spec.action_bounds is None:
        return "its actions are discrete, and DDPG needs continuous ones"
    if spec.pixels:
        return "its observations are pictures, and DDPG's networks read vectors"
    if not np.isfinite(spec.action_bounds).all():
        return "its actions are unbounded, and DDPG's actor needs a lowest and a highest value for each"
    return None


def make_agent(settings: DDPGSettings, spec: EnvSpec) -> DDPGAgent:
    from parl_apps.tasks.ddpg.agent import DDPGAgent
    from parl_apps.tasks.ddpg.model import ActorCritic
    from parl_apps.tasks.own_model import own_model

    n_critics = 2 if settings.td3 else 1
    if (model := own_model(settings, spec, needs=MODEL_PARTS)) is not None:
        agent, obs_BO = DDPGAgent(model, settings, spec), np.zeros((2, *spec.obs_shape), np.float32)
        action_BA = agent.alg.actions(obs_BO)
        check_columns(settings, "policy", action_BA, spec.n_actions)
        check_columns(settings, "value", agent.alg.target_values(obs_BO, action_BA), n_critics)
        return agent
    rng = np.random.default_rng(settings.seed)
    model = ActorCritic(
        spec.obs_shape[0], spec.n_actions, settings.hidden_sizes, n_critics=n_critics, rng=rng
    )
    return DDPGAgent(model, settings, spec)


TASK = Task(
    name="ddpg",
    settings=DDPGSettings,
    misfit=misfit,
    make_agent=make_agent,
    make_replay=make_replay,
)
