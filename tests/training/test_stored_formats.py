"""Run folders written in format 1 must open, whole, in every release. Never regenerate them: migrate."""

import json
import shutil
from pathlib import Path

import pytest

from parl_apps import api
from parl_apps.runs.checkpoints import load_checkpoint
from parl_apps.runs.episode_log import read_episodes
from parl_apps.runs.metrics import read_metrics

STORED = Path(__file__).with_name("format-1")
every_task = pytest.mark.parametrize("task", ["qmix", "dqn", "ddpg"])


@every_task
def test_a_stored_policy_still_earns_its_score(task):
    final = json.loads((STORED / task / "summary.json").read_text())["final"]
    again = api.evaluate(STORED / task, episodes=final["episodes"], seed=final["seed"])
    assert again.keys() >= final.keys()
    # Another processor may round differently, and so play slightly different episodes.
    low, high = final["mean_return_ci95"]
    assert low <= again["mean_return"] <= high


@every_task
def test_a_stored_run_goes_on_with_its_history(task, tmp_path):
    run = Path(shutil.copytree(STORED / task, tmp_path / task))
    before, episodes = load_checkpoint(run / "checkpoints")["run"], (run / "episodes.csv").read_text()
    summary = api.resume(run, steps=before["env_steps"] + 400)
    assert summary["updates"] > before["updates"] > 0
    assert read_metrics(run)[: len(before["rows"])] == before["rows"]
    assert (run / "episodes.csv").read_text().startswith(episodes)
    assert read_episodes(run)["episode"].tolist() == list(range(1, summary["episodes"] + 1))


def test_stored_runs_can_be_reported(tmp_path):
    folder = api.report(STORED, tmp_path / "report", baselines="none")
    assert (folder / "runs.csv").read_text().count("finished") == 3
