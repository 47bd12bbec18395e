import dataclasses
import itertools

import numpy as np
import pytest

from parl_apps import api
from parl_apps.envs.contract import EnvSpec, Step
from parl_apps.errors import UserError
from parl_apps.interop.pymarl.agent import export_arrays
from parl_apps.interop.pymarl.checkpoint import torch_bytes
from parl_apps.nets.weights import weights_of
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_learner
from tests.interop.imports import arrays_of, imported
from tests.tasks.probes import scores

torch = pytest.importorskip("torch")
nn = torch.nn
TASK = find_task("qmix")
SPEC = EnvSpec("battle:3m", "3m", n_agents=3, obs_shape=(30,), n_actions=9, max_steps=60, state_size=48)


class Agent(nn.Module):
    def __init__(self, gru=True, norm=False, last_action=True, agent_id=True):
        super().__init__()
        self.reads = last_action, agent_id
        self.fc1 = nn.Linear(30 + 9 * last_action + 3 * agent_id, 24)
        self.rnn = (nn.GRUCell if gru else nn.Linear)(24, 24)
        self.fc2, self.layer_norm = nn.Linear(24, 9), nn.LayerNorm(24) if norm else nn.Identity()
        for parameter in self.layer_norm.parameters():
            nn.init.normal_(parameter)

    def forward(self, obs, extras, hidden):
        x = self.fc1(torch.cat([obs, *itertools.compress(extras, self.reads)])).relu()
        hidden = self.rnn(x, hidden) if isinstance(self.rnn, nn.GRUCell) else self.rnn(x).relu()
        return self.fc2(self.layer_norm(hidden)), hidden


def assert_plays_as(agents, arrays, **file_settings):
    ours, rng = imported(arrays, SPEC, **file_settings).behaviour(), np.random.default_rng(0)
    hidden, last_action = torch.zeros(3, 24), torch.zeros(3, 9)
    memory = np.zeros((1, 3, ours.memory_size), np.float32)
    for _ in range(4):
        obs, mask = 3 * rng.standard_normal((1, 3, 30), np.float32), rng.random((1, 3, 9)) < 0.7
        step = Step(obs, None, mask, None, None, None, None)
        with torch.no_grad():
            answers = [
                agent(torch.tensor(obs[0, i]), (last_action[i], torch.eye(3)[i]), hidden[i])
                for i, agent in enumerate(agents)
            ]
        q, hidden = map(torch.stack, zip(*answers, strict=True))
        np.testing.assert_allclose(scores(ours, step, memory), q.numpy(), atol=2e-5)
        actions, memory, _ = ours.act(step, memory, rng, None)
        assert actions[0].tolist() == np.where(mask[0], q, -np.inf).argmax(axis=1).tolist()
        last_action = torch.eye(9)[actions[0]]


@pytest.mark.parametrize("variant", list(itertools.product([True, False], repeat=4)))
def test_every_variant_plays_as_in_pytorch_whether_or_not_weights_are_shared(variant):
    torch.manual_seed(0)
    agents = nn.ModuleList(Agent(*variant) for _ in range(3))
    assert_plays_as([agents[0]] * 3, arrays_of(agents[0]))
    assert_plays_as(agents, arrays_of(agents, "agents."))
    np.testing.assert_equal(export_arrays(imported(arrays_of(agents[0]), SPEC).weights), arrays_of(agents[0]))


def test_pymarl2_s_other_names_and_heads():
    agent, fed_forward = Agent(), Agent(gru=False)
    arrays = arrays_of(agent)
    assert_plays_as([agent] * 3, arrays | arrays_of(nn.Linear(24, 1), "fc3."))
    assert_plays_as([agent] * 3, arrays_of(agent, "agent.") | arrays_of(nn.Linear(48, 3), "mixer.hyper_w_1."))
    noisy = {"fc2.u_w": arrays.pop("fc2.weight"), "fc2.u_b": arrays.pop("fc2.bias"), "fc2.s_b": np.ones(9)}
    assert_plays_as([agent] * 3, arrays | noisy)
    renamed = {k.replace("fc2", "fc3").replace("rnn", "fc2"): v for k, v in arrays_of(fed_forward).items()}
    assert_plays_as([fed_forward] * 3, renamed, activation="relu")
    with pytest.raises(UserError, match="may be another; if it is one, give --activation relu"):
        imported(renamed, SPEC)


def test_an_agent_of_ours_loads_in_pytorch():
    exported = export_arrays(weights_of(make_learner(TASK, TASK.settings(rnn_hidden_dim=24), SPEC).alg.model))
    agent = Agent()
    agent.load_state_dict({key: torch.tensor(array) for key, array in exported.items()})
    assert_plays_as([agent] * 3, exported)


def test_a_real_agent_survives_the_round_trip(shared):
    arrays = dict(np.load(shared / "real-sc2/policies/3m__qmix__zzq-bot_1.npz"))
    np.testing.assert_equal(export_arrays(imported(arrays, SPEC).weights), arrays)


def test_as_many_agents_as_actions_leave_a_doubt():
    arrays, spec = arrays_of(Agent(agent_id=False)), dataclasses.replace(SPEC, n_agents=9)
    with pytest.raises(UserError, match="its id or its last action; give --obs-last-action"):
        imported(arrays, spec)
    settings = imported(arrays, spec, obs_last_action=False).settings
    assert (settings.obs_last_action, settings.obs_agent_id) == (False, True)


def test_misfits_are_named():
    arrays = arrays_of(Agent())
    for changed, spec, message in [
        (arrays, dataclasses.replace(SPEC, obs_shape=(80,)), "reads 42 values.* 80 observations"),
        (
            arrays,
            dataclasses.replace(SPEC, obs_shape=(28,), n_actions=11),
            r"\[9, 24\] but must be \[11, 24\]",
        ),
        (arrays | {"att.weight": np.ones((2, 2))}, SPEC, "also has 'att.weight'"),
        ({key: array for key, array in arrays.items() if key != "fc2.bias"}, SPEC, "lacks 'fc2.bias'"),
        (
            arrays_of(nn.ModuleList([Agent(), Agent()]), "agents."),
            SPEC,
            "2 networks of one shape, for 3 agents",
        ),
    ]:
        with pytest.raises(UserError, match=message):
            imported(changed, spec)


def test_a_folder_of_checkpoints_plays_its_last_and_every_refusal_shows_the_way_out(tmp_path):
    for steps, arrays in (("900", arrays_of(Agent())), ("10000", arrays_of(nn.Linear(48, 5), "hyper_w_1."))):
        (tmp_path / steps).mkdir()
        (tmp_path / steps / "agent.th").write_bytes(torch_bytes(arrays))
    assert api.evaluate(tmp_path / "900", env="battle:3m", episodes=2)["episodes"] == 2
    with pytest.raises(UserError, match=r"10000.*a mixer.*'hyper_w_1.weight' \[5, 48\].*python:MODULE:CLASS"):
        api.evaluate(tmp_path, env="battle:3m")
    (tmp_path / "page.th").write_text("<!DOCTYPE html>")
    with pytest.raises(UserError, match=r"DOCTYPE.*python:MODULE:CLASS"):
        api.evaluate(tmp_path / "page.th", env="battle:3m")
