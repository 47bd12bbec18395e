import dataclasses

import numpy as np
import pytest

from parl_apps.envs.contract import EnvSpec, Step
from parl_apps.errors import UserError
from parl_apps.nets.weights import load_weights, weights_of
from parl_apps.policies.pymarl import export_arrays, import_weights
from parl_apps.tasks.building import make_learner
from parl_apps.tasks.lookup import find_task
from tests.tasks.probes import scores

TASK = find_task("qmix")
SPEC = EnvSpec("battle:3m", "3m", n_agents=3, obs_shape=(30,), n_actions=9, max_steps=60, state_size=48)


@pytest.fixture
def exported():
    return export_arrays(weights_of(make_learner(TASK, TASK.settings(rnn_hidden_dim=24), SPEC).alg.model))


def test_pytorch_plays_an_exported_agent_as_we_play_it_imported(exported):
    torch = pytest.importorskip("torch")
    theirs = torch.nn.ModuleDict(
        {"fc1": torch.nn.Linear(42, 24), "rnn": torch.nn.GRUCell(24, 24), "fc2": torch.nn.Linear(24, 9)}
    )
    theirs.load_state_dict({key: torch.tensor(array) for key, array in exported.items()})
    imported = import_weights(exported, SPEC, None)
    ours = make_learner(TASK, TASK.settings(seed=1, **imported.settings), SPEC)
    load_weights(ours.behaviour.model, imported.weights)

    rng = np.random.default_rng(0)
    hidden, last_action = torch.zeros(3, 24), torch.zeros(3, 9)
    memory = np.zeros((1, 3, ours.behaviour.memory_size), np.float32)
    for _ in range(6):
        obs = 3 * rng.standard_normal((1, 3, 30), np.float32)
        step = Step(obs, None, np.ones((1, 3, 9), bool), None, None, None, None)
        inputs = torch.cat([torch.tensor(obs[0]), last_action, torch.eye(3)], dim=1)
        hidden = theirs.rnn(theirs.fc1(inputs).relu(), hidden)
        q = theirs.fc2(hidden).detach()
        np.testing.assert_allclose(scores(ours.behaviour, step, memory), q.numpy(), atol=1e-5)
        _, memory = ours.predict(step, memory)
        last_action = torch.eye(9)[q.argmax(dim=1)]


def test_a_real_agent_survives_the_round_trip(shared):
    arrays = dict(np.load(shared / "real-sc2/policies/3m__qmix__zzq-bot_1.npz"))
    np.testing.assert_equal(export_arrays(import_weights(arrays, SPEC, None).weights), arrays)


def test_other_networks_are_left_to_other_tasks():
    assert import_weights({"fc1.weight": np.zeros((4, 4))}, SPEC, None) is None


def test_misfits_are_named(exported):
    with pytest.raises(UserError, match=r"fc1.weight is \[24, 42\] but must be \[24, 92\]"):
        import_weights(exported, dataclasses.replace(SPEC, obs_shape=(80,)), None)
    with pytest.raises(UserError, match=r"also has layer_norm\.weight"):
        import_weights({**exported, "layer_norm.weight": np.ones(24)}, SPEC, None)
    del exported["fc2.bias"]
    with pytest.raises(UserError, match=r"lacks fc2\.bias"):
        import_weights(exported, SPEC, None)
