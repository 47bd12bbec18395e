"""Run folders written in any format must open, whole, in every release. Never regenerate them: migrate."""

import json
import shutil
from pathlib import Path
from unittest import mock

import pytest

from parl_apps import api
from parl_apps.envs.battle.battles import RULES_VERSION
from parl_apps.runs.checkpoints import find_checkpoint
from parl_apps.runs.episode_log import read_episodes
from parl_apps.runs.folder import read_config
from parl_apps.runs.metrics import read_metrics

STORED = Path(__file__).with_name("format-1")
every_run = pytest.mark.parametrize(
    "stored", sorted(STORED.parent.glob("format-*/*")), ids=lambda path: f"{path.parent.name}-{path.name}"
)


@every_run
def test_a_stored_policy_still_earns_its_score(stored):
    final = json.loads((stored / "summary.json").read_text())["final"]
    again = api.evaluate(stored, episodes=final["episodes"], seed=final["seed"])
    assert again.keys() >= final.keys()
    # Another processor may round differently, and so play slightly different episodes.
    low, high = final["mean_return_ci95"]
    assert low <= again["mean_return"] <= high


@every_run
def test_a_stored_run_goes_on_with_its_history(stored, tmp_path):
    run = Path(shutil.copytree(stored, tmp_path / "run"))
    before, episodes = find_checkpoint(run / "checkpoints")[0]["run"], (run / "episodes.csv").read_text()
    summary = api.resume(run, steps=before["env_steps"] + 400)
    assert summary["updates"] > before["updates"] > 0
    assert read_metrics(run)[: len(before["rows"])] == before["rows"]
    assert (run / "episodes.csv").read_text().startswith(episodes)
    assert read_episodes(run)["episode"].tolist() == list(range(1, summary["episodes"] + 1))


def test_a_run_of_older_battle_rules_says_so_wherever_it_is_used(tmp_path, caplog):
    old, run = (Path(shutil.copytree(STORED / "qmix", tmp_path / "runs" / name)) for name in ("old", "on"))
    assert api.evaluate(old, episodes=2)["rules_version"] == RULES_VERSION
    assert "trained under version 1 of the battle simulator's rules" in caplog.text
    for more_steps in (300, 600):
        api.resume(run, steps=find_checkpoint(old / "checkpoints")[0]["run"]["env_steps"] + more_steps)
        assert read_config(run / "config.yaml")[1]["facts"]["battle_rules"] == ["1", str(RULES_VERSION)]
        assert caplog.text.count("battles in mid-play restart") == 1
    api.evaluate(run / "checkpoints/latest.safetensors", episodes=2)
    assert "partly trained under version 1" in caplog.text
    folder = api.report(tmp_path / "runs", tmp_path / "report", baselines="none")
    assert f"versions 1 and {RULES_VERSION} of the battle simulator's rules" in caplog.text
    assert f"rules versions 1 and {RULES_VERSION}" in (folder / "report.html").read_text()


def test_a_map_solved_under_older_rules_is_not_solved_under_todays(tmp_path):
    run = Path(shutil.copytree(STORED / "qmix", tmp_path / "run"))
    checkpoint = find_checkpoint(run / "checkpoints")[0]
    checkpoint["run"]["solved_at"] = {"env_steps": 1, "episode": 1, "wall_seconds": 1.0}
    with mock.patch("parl_apps.training.resume.find_checkpoint", return_value=(checkpoint, [])):
        assert api.resume(run, steps=checkpoint["run"]["env_steps"] + 300)["solved_at"] is None


def test_stored_runs_can_be_reported(tmp_path):
    folder = api.report(STORED, tmp_path / "report", baselines="none")
    assert (folder / "runs.csv").read_text().count("finished") == 3
