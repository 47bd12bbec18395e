"""Training on the stand-ins for the real games."""

import subprocess
import sys

import pytest

from parl_apps.training.train import train
from tests.envs.conftest import REPOSITORY
from tests.short_runs import SHORT

BRIEF = {"steps": 300, "test_steps": 300, "test_episodes": 1, "final_episodes": 2, "envs_per_actor": 1}


@pytest.mark.parametrize(("task", "simulator"), [("ddpg", "tennis"), ("qmix", "battle:3m")])
def test_a_simulator_s_policy_trains_on_in_the_real_game_on_an_actor(task, simulator, request, tmp_path):
    stand_in = request.getfixturevalue("unity" if task == "ddpg" else "starcraft")
    real = stand_in.write(length=20) if task == "ddpg" else "smac:3m"
    train(task, output=tmp_path / "first", **SHORT[task] | BRIEF | {"env": simulator})
    changes = {"env": real, "actors": 1, "max_episode_steps": 15, "init_from": str(tmp_path / "first")}
    summary = train(task, output=tmp_path / "second", **SHORT[task] | BRIEF | changes)
    assert summary["env"] == real and summary["updates"] > 0
    assert ("mean_score" if task == "ddpg" else "win_rate") in summary["final"]
    assert stand_in.pids() and stand_in.all_gone()


def test_games_end_with_a_parent_that_is_killed(unity, starcraft):
    # The player hangs in its second step, so it would not notice that its server has gone.
    names = [unity.write(failure="hang", fail_at=5), "smac:3m"]
    script = f"""
import os, signal, threading, numpy
from tests.envs.play import open_game, reset
envs = [open_game(name) for name in {names!r}]
for env in envs:
    reset(env, 0)
envs[0].step(numpy.zeros((1, 2, 2)))
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGKILL)).start()
envs[0].step(numpy.zeros((1, 2, 2)))
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=REPOSITORY, check=False).returncode == -9
    assert len(unity.pids()) == 2 and len(starcraft.pids()) == 2
    assert unity.all_gone() and starcraft.all_gone()
