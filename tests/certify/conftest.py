import numpy as np
import pytest

from parl_apps.config.presets import resolve
from parl_apps.envs.lookup import describe
from parl_apps.envs.settings import GameSettings
from parl_apps.policies.load import PolicyRecipe
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_learner


def untrained(task_name, env, **chosen):
    task, game = find_task(task_name), GameSettings(env=env)
    settings, spec = resolve(task, {"env": env, **chosen}), describe(game)
    state = make_learner(task, settings, spec).alg.model.state_dict()
    weights = {name: tensor.numpy() for name, tensor in state.items()}
    return PolicyRecipe("untrained", game, spec, task_name, settings, weights)


@pytest.fixture
def linear_q(tmp_path):
    """Writes a network whose Q values are `weight_AO @ obs`, as relu(x) - relu(-x), and returns its path."""

    def write(weight_AO):
        weight_AO = np.float32(weight_AO)
        identity = np.eye(len(weight_AO), dtype=np.float32)
        arrays = {
            "0.weight": np.vstack([weight_AO, -weight_AO]),
            "2.weight": np.hstack([identity, -identity]),
        }
        biases = {name.replace("weight", "bias"): 0 * weight[:, 0] for name, weight in arrays.items()}
        np.savez(tmp_path / "linear.npz", **arrays, **biases)
        return tmp_path / "linear.npz"

    return write
