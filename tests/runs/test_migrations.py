from pathlib import Path

import pytest

from parl_apps.runs import migrations
from parl_apps.runs.checkpoints import find_checkpoint, save_checkpoint
from parl_apps.runs.folder import RunFolder, read_config
from parl_apps.runs.policy_file import PolicyFile

VERSION_1 = Path(__file__).parents[1] / "training" / "format-1"


def stored_settings(run):
    return [
        read_config(run.config)[1],
        PolicyFile.read(run.best_policy).settings,
        find_checkpoint(run.checkpoints)[0]["settings"],
    ]


@pytest.mark.parametrize("task", ["qmix", "dqn", "ddpg"])
def test_only_version_1_gains_what_it_implies_and_keeps_what_it_says(task, tmp_path, monkeypatch):
    monkeypatch.setattr(
        migrations, "_implied_by_version_1", lambda task, env: {"new": f"{task} on {env}", "env": "other"}
    )
    for settings in stored_settings(RunFolder(VERSION_1 / task)):
        assert settings["new"] == f"{task} on {settings['env']}"

    run, settings = RunFolder(tmp_path), {"env": "paddle"}
    run.checkpoints.mkdir()
    run.write_config(task, settings)
    PolicyFile(task, settings, 0, {}).write(run.best_policy)
    save_checkpoint(run.checkpoints, {"settings": settings})
    assert stored_settings(run) == [settings] * 3


def test_a_noisy_run_of_version_1_is_still_judged_without_noise(tmp_path):
    clean = (VERSION_1 / "dqn" / "config.yaml").read_text()
    for text, implied in ((clean, None), (clean.replace("obs_noise: 0.0", "obs_noise: 0.1"), False)):
        (tmp_path / "config.yaml").write_text(text)
        assert read_config(tmp_path / "config.yaml")[1].get("test_with_noise") is implied
