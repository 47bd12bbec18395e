"""What a new run takes from `--init-from`."""

import logging

import numpy as np
import pytest

from parl_apps.errors import UserError
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.tasks.base.lookup import find_task
from parl_apps.training.plan import Plan
from parl_apps.training.train import train

GAMES = {"qmix": "battle:3m", "ppo": "battle:3m", "ddpg": "tennis"}
# Too short and too slow for any weight to move.
IDLE = {"actors": 0, "steps": 4, "envs_per_actor": 1, "round_steps": 4, "lr": 1e-12, "max_episode_steps": 5}
IDLE |= {"test_episodes": 1, "final_episodes": 1}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    return {task: train(task, env=env, output=folder / task, **IDLE)["run"] for task, env in GAMES.items()}


def matrices(run):
    weights = PolicyFile.read(RunFolder.existing(run).latest_policy).weights
    return {name: array for name, array in weights.items() if name.endswith("weight")}


@pytest.mark.parametrize(
    ("task", "changes", "reason"),
    [
        ("qmix", {}, None),
        ("qmix", {"mixer": "vdn"}, "since --mixer differs"),
        ("qmix", {"mixing_embed_dim": 5}, "since --mixing-embed-dim differs"),
        ("qmix", {"init_acting_only": True}, "as asked"),
        ("ppo", {"critic": "local"}, "since --critic differs"),
        ("ppo", {"normalize_values": False}, "since --normalize-values differs"),
        ("ddpg", {}, None),
        ("ddpg", {"td3": True}, "since --td3 differs"),
    ],
)
def test_the_acting_network_always_comes_and_the_rest_only_if_it_is_the_same(
    sources, task, changes, reason, tmp_path, caplog
):
    caplog.set_level(logging.INFO, "parl_apps")
    train(task, env=GAMES[task], output=tmp_path, init_from=sources[task], seed=1, **IDLE, **changes)
    before, after = matrices(sources[task]), matrices(tmp_path)
    acting = {name for name in after if name.startswith(f"{find_task(task).acting_part}.")}
    taken = {
        name
        for name, array in after.items()
        if name in before and array.shape == before[name].shape and np.allclose(array, before[name])
    }
    assert acting and taken == (acting if reason else set(after))
    assert (f"the rest starts afresh, {reason}" if reason else "the weights of") in caplog.text


def test_an_acting_network_that_does_not_fit_is_refused(sources, tmp_path):
    with pytest.raises(UserError, match=r"does not fit .* another --rnn-hidden-dim"):
        train("qmix", output=tmp_path / "run", init_from=sources["qmix"], rnn_hidden_dim=5, **IDLE)
    assert not (tmp_path / "run").exists()


def test_a_flat_source_overrides_the_presets_entity_network(tmp_path):
    flags = {"scenario": "5m_vs_6m"}
    train("qmix", output=tmp_path, agent="flat", **flags, **IDLE)
    assert Plan.new("qmix", None, flags).settings.agent == "entity"
    assert Plan.new("qmix", None, flags | {"init_from": tmp_path}).settings.agent == "flat"
