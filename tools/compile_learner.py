"""Compiles the default QMIX learner on made-up episodes, so that set-up can compile the battles meanwhile."""

import gc
from typing import Any

import numpy as np

from parl_apps.replay.trajectory import Trajectory
from parl_apps.tasks.base.plugins import make_learner
from parl_apps.training.plan import Plan

_ROWS = 32


def main() -> Any:
    plan, rng = Plan.new("qmix", None, {}), np.random.default_rng(0)
    spec, learner = plan.spec, make_learner(plan.task, plan.settings, plan.spec)
    shape = _ROWS, plan.settings.envs_per_actor, spec.n_agents
    obs_TENO = rng.random((*shape, *spec.obs_shape), np.float32)
    row_TE = np.arange(_ROWS)[:, None].repeat(shape[1], axis=1)
    episodes = Trajectory(
        obs_TENO,
        state_TES=rng.random((*shape[:2], spec.state_size), np.float32),
        mask_TENA=np.ones((*shape, spec.n_actions), bool),
        action_TEN=np.zeros(shape, np.int64),
        reward_TEN=np.zeros(shape, np.float32),
        opening_TE=row_TE == 0,
        closing_TE=row_TE == _ROWS - 1,
        terminated_TE=row_TE == _ROWS - 1,
    )
    learner.absorb(episodes)
    return learner.update(row_TE.size, rng)


if __name__ == "__main__":
    gc.disable()  # A compiler makes many objects, and the process ends at once.
    main()
