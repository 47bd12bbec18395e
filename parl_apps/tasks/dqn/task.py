"""DQN as the training loop sees it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from parl_apps.envs.contract import EnvSpec
from parl_apps.tasks.contract import Task
from parl_apps.tasks.dqn.settings import DQNSettings
from parl_apps.tasks.off_policy import check_columns, make_replay

if TYPE_CHECKING:
    from parl_apps.tasks.dqn.agent import DQNAgent

SMALLEST_PICTURE = 36
"""Below this many pixels a side, the Nature CNN's convolutions leave nothing."""


def misfit(spec: EnvSpec) -> str | None:
    if not spec.discrete:
        return "its actions are continuous, and DQN chooses among discrete ones"
    if spec.pixels and min(spec.obs_shape[1:]) < SMALLEST_PICTURE:
        return f"its pictures are under the {SMALLEST_PICTURE} pixels a side that DQN's convolutions need"
    return None


def make_agent(settings: DQNSettings, spec: EnvSpec) -> DQNAgent:
    from parl_apps.tasks.dqn.agent import DQNAgent
    from parl_apps.tasks.dqn.model import QNetwork
    from parl_apps.tasks.own_model import own_model

    if (model := own_model(settings, spec)) is not None:
        agent = DQNAgent(model, settings)
        check_columns(settings, "forward", agent.q_values(np.zeros((2, *spec.obs_shape))), spec.n_actions)
        return agent
    rng = np.random.default_rng(settings.seed)
    model = QNetwork(spec.obs_shape, spec.n_actions, settings.hidden_sizes, dueling=settings.dueling, rng=rng)
    return DQNAgent(model, settings)


TASK = Task(
    name="dqn",
    settings=DQNSettings,
    misfit=misfit,
    make_agent=make_agent,
    make_replay=make_replay,
)
