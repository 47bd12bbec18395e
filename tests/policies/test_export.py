import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from parl_apps import api
from parl_apps.envs.lookup import make_env
from parl_apps.interop.pymarl.checkpoint import pymarl_arguments, target_for
from parl_apps.policies.load import open_policy
from parl_apps.tasks.qmix.settings import QMIXSettings
from parl_apps.training.train import train
from tests.short_runs import SHORT
from tests.tasks.probes import scores


def exported_with_a_step(folder, task, **settings):
    train(task, output=folder, **SHORT[task] | {"steps": 400, "lr": 0.01} | settings)
    recipe = open_policy(folder, {})
    step = make_env(recipe.game, 6).reset(np.ones(6, bool), np.arange(6, dtype=np.uint64))
    model = api.paddle.jit.load(str(api.export(folder) / "policy"))
    return lambda *arrays: model(*map(api.paddle.to_tensor, arrays)), recipe.behaviour(), step


def test_an_exported_q_network_gives_the_agents_values(tmp_path):
    model, agent, step = exported_with_a_step(tmp_path, "dqn", dueling=True)
    obs = step.obs_ENO[:, 0]
    assert model(obs).numpy() == pytest.approx(scores(agent, step, None), abs=1e-5)
    assert api.load_policy(tmp_path).act(obs[0].tolist()) == scores(agent, step, None)[0].argmax()
    with pytest.raises(api.UserError, match=r"obs has shape \(4,\), but paddle needs \(5,\)"):
        api.load_policy(tmp_path).act(obs[0, :4])


def test_an_exported_actor_gives_the_agents_actions_in_the_games_bounds(tmp_path):
    model, agent, step = exported_with_a_step(tmp_path, "ddpg", env="gym:Pendulum-v1", test_steps=390)
    actions, *_ = agent.act(step, np.zeros((6, 1, 1), np.float32), None, None)
    assert model(step.obs_ENO[:, 0]).numpy() == pytest.approx(actions[:, 0], rel=1e-4, abs=1e-7)


@pytest.mark.parametrize("network", [{"agent": "flat"}, {"agent": "entity"}, {"use_rnn": False}])
def test_an_exported_team_follows_the_agent_from_step_to_step(tmp_path, network):
    model, agent, step = exported_with_a_step(tmp_path, "qmix", **network)
    player, memory = api.load_policy(tmp_path), np.zeros((6, 3, agent.memory_size), np.float32)
    last_action, hidden = np.zeros((3, 9)), np.zeros((3, 16), np.float32)
    for _ in range(3):
        q, hidden = (
            t.numpy() for t in model(np.hstack([step.obs_ENO[0], last_action, np.eye(3)], dtype="f4"), hidden)
        )
        assert q == pytest.approx(scores(agent, step, memory)[:3], abs=1e-4)
        actions, memory, _ = agent.act(step, memory, None, None)
        assert player.act(step.obs_ENO[0], step.mask_ENA[0]).tolist() == actions[0].tolist()
        last_action = np.eye(9)[actions[0]]


STORED = Path(__file__).parents[1] / "training" / "format-1" / "qmix"


def test_pymarl_gets_the_three_files_that_it_loads(tmp_path):
    torch = pytest.importorskip("torch")
    run = Path(shutil.copytree(STORED, tmp_path / "run"))
    assert api.export(run, format="pymarl") == run / "agent.th"
    (folder,) = (run / "pymarl").iterdir()
    agent, mixer, optimiser = (torch.load(folder / name) for name in ("agent.th", "mixer.th", "opt.th"))
    assert int(folder.name) == json.loads((run / "summary.json").read_text())["best_env_steps"]
    assert {name: list(tensor.shape) for name, tensor in mixer.items() if name.endswith("weight")} == {
        "hyper_w_1.0.weight": [8, 48],
        "hyper_w_1.2.weight": [3 * 4, 8],
        "hyper_w_final.0.weight": [8, 48],
        "hyper_w_final.2.weight": [4, 8],
        "hyper_b_1.weight": [4, 48],
        "V.0.weight": [4, 48],
        "V.2.weight": [1, 4],
    }
    torch.optim.RMSprop([*agent.values(), *mixer.values()]).load_state_dict(optimiser)


@pytest.mark.parametrize(
    ("output", "written"),
    [
        ("team.npz", ["team.npz"]),
        ("team.th", ["team.th"]),
        ("agent.th", ["agent.th", "mixer.th", "opt.th"]),
        ("models", ["models/*/agent.th", "models/*/mixer.th", "models/*/opt.th"]),
    ],
)
def test_the_output_s_name_chooses_pymarl_s_agent_or_its_whole_checkpoint(tmp_path, output, written):
    pytest.importorskip("torch")
    agent = api.export(STORED, format="pymarl", output=tmp_path / output)
    files = sorted(filter(Path.is_file, tmp_path.rglob("*")))
    assert all(file.match(pattern) for file, pattern in zip(files, written, strict=True))
    assert agent == files[0]


@pytest.mark.parametrize("format", ["paddle", "pymarl"])
def test_an_export_onto_a_full_disk_leaves_nothing(format, tmp_path, monkeypatch):
    if format == "pymarl":
        pytest.importorskip("torch")
    room = iter([True])

    def fsync(descriptor):
        if not next(room, False):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fsync)
    with pytest.raises(OSError, match=f"No space left on device: '{tmp_path}"):
        api.export(STORED, format=format, output=tmp_path / "new")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("format", "parts"),
    [
        (
            "pymarl2",
            {
                "hyper_w1.0",
                "hyper_w1.2",
                "hyper_w2.0",
                "hyper_w2.2",
                "hyper_b1.0",
                "hyper_b2.0",
                "hyper_b2.2",
            },
        ),
        (
            "epymarl",
            {"hyper_w_1.0", "hyper_w_1.2", "hyper_w_final.0", "hyper_w_final.2", "hyper_b_1", "V.0", "V.2"},
        ),
    ],
)
def test_the_forks_get_their_own_names_and_adam(tmp_path, format, parts):
    torch = pytest.importorskip("torch")
    folder = api.export(STORED, format=format, output=tmp_path / "models").parent
    agent, mixer, state = (torch.load(folder / name) for name in ("agent.th", "mixer.th", "opt.th"))
    assert {name.rpartition(".")[0] for name in mixer} == parts
    assert state["param_groups"][0]["betas"] == (0.9, 0.999)
    assert len(state["param_groups"][0]["params"]) == len(agent) + len(mixer)


@pytest.mark.parametrize(
    ("format", "flags", "told"),
    [
        ("pymarl", {"state_last_action": False}, "rnn_hidden_dim=8 env_args.state_last_action=False"),
        ("pymarl", {"use_rnn": False}, "hidden_dim=8 use_rnn=False env_args.state_last_action=True"),
        ("epymarl", {}, "hidden_dim=8 use_rnn=True obs_last_action=True"),
        ("pymarl", {"use_layer_norm": True, "mixer": "none"}, "--config=qmix mixer=vdn use_layer_norm=True"),
    ],
)
def test_each_project_is_told_every_setting_that_shapes_the_weights(format, flags, told):
    settings = QMIXSettings.parse({"rnn_hidden_dim": 8, **flags})
    assert set(told.split()) <= set(pymarl_arguments(settings, target_for(format, settings)).split())
