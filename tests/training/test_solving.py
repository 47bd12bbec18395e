import numpy as np
import pytest

from parl_apps.envs.goals import Goal, goal_of
from parl_apps.errors import UserError
from parl_apps.rollout.episodes import Episode
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.metrics import read_metrics
from parl_apps.runs.policy_file import PolicyFile, weights_sha256
from parl_apps.tasks.base.lookup import find_task
from parl_apps.training.plan import Plan
from parl_apps.training.resume import resume
from parl_apps.training.solving import confirming_scores
from parl_apps.training.train import train
from tests.short_runs import SHORT, what_was_learned
from tests.training.small_games import Lottery, Sign


@pytest.mark.parametrize(
    ("task", "flags", "threshold", "goal"),
    [
        ("qmix", {}, 0.9, Goal("win_rate")),
        ("dqn", {"env": "battle:3m"}, 0.9, Goal("win_rate")),
        ("qmix", {"success_threshold": "none"}, None, Goal("win_rate")),
        ("dqn", {}, 0.95, Goal("hit_rate")),
        ("dqn", {"success_threshold": 0.5}, 0.5, Goal("hit_rate")),
        ("ddpg", {}, 0.5, Goal("mean_score", in_training=True)),
        ("dqn", {"env": "gym:CartPole-v1"}, 475, Goal("mean_return")),
        ("dqn", {"env": "gym:Acrobot-v1"}, -100, Goal("mean_return")),
        ("dqn", {"env": "gym:Acrobot-v1", "max_episode_steps": 50}, None, Goal("mean_return")),
        ("ddpg", {"env": "gym:Pendulum-v1"}, -200, Goal("mean_return")),
    ],
)
def test_the_goal_is_the_games_whoever_plays(task, flags, threshold, goal):
    plan = Plan.new(task, None, flags)
    assert (plan.settings.success_threshold, goal_of(plan.spec.name, plan.spec.headline)) == (threshold, goal)


def test_a_game_without_a_threshold_cannot_be_solved_unless_given_one():
    with pytest.raises(UserError, match="needs a --success-threshold"):
        Plan.new("dqn", None, {"env": Lottery, "env_args": {"chance": 1}, "stop_when_solved": True})


@pytest.mark.parametrize(
    ("chance", "least", "most"), [(0.83, 0, 0), (0.89, 0, 0.05), (0.96, 0.8, 1), (1, 1, 1)]
)
def test_luck_is_seldom_confirmed_and_skill_usually_is(chance, least, most):
    settings, rng = find_task("qmix").settings.parse({"success_threshold": 0.9}), np.random.default_rng(0)
    won, lost = (Episode(np.zeros(1), 1, {"win_rate": score}) for score in (1.0, 0.0))

    def play(seeds):
        return [won if draw < chance else lost for draw in rng.random(len(seeds))]

    passes = [bool(confirming_scores([won], play, "win_rate", settings, round)) for round in range(200)]
    assert least <= np.mean(passes) <= most


def lottery_run(folder, chance):
    settings = {"test_steps": 1, "test_episodes": 2, "stop_when_solved": True, "success_threshold": 0.9}
    return train("dqn", output=folder, env=Lottery, env_args={"chance": chance}, **SHORT["dqn"] | settings)


def test_a_lucky_evaluation_neither_stops_the_run_nor_is_recorded(tmp_path):
    summary = lottery_run(tmp_path, 0.75)
    assert max(row["eval_reward"] for row in read_metrics(tmp_path)) == 1
    assert summary["solved_at"] is None and summary["env_steps"] >= 1200


def test_a_run_that_stops_keeps_the_policy_that_was_confirmed(tmp_path):
    summary = lottery_run(tmp_path, 1)
    assert summary["solved_at"]["env_steps"] == summary["best_env_steps"] == 0 < summary["env_steps"] < 1200


@pytest.mark.parametrize(
    ("task", "flags"),
    [
        (
            "dqn",
            {"env": Sign, "max_episode_steps": None, "success_threshold": 1, "test_steps": 100, "lr": 0.01},
        ),
        ("ddpg", {"success_threshold": -1, "max_episode_steps": 2, "test_steps": 50}),
    ],
)
def test_stopping_when_solved_only_stops_and_ends_on_the_solved_weights(task, flags, tmp_path):
    flags = SHORT[task] | {"steps": 700, "seed": 1} | flags
    stopped = train(task, output=tmp_path / "stopped", **flags | {"stop_when_solved": True})
    whole = train(task, output=tmp_path / "whole", **flags)
    assert 0 < stopped["solved_at"]["env_steps"] == whole["solved_at"]["env_steps"] < 700
    run = RunFolder(tmp_path / "stopped")
    best, latest = (PolicyFile.read(path) for path in (run.best_policy, run.latest_policy))
    assert weights_sha256(best.weights) == weights_sha256(latest.weights)
    assert best.env_steps == latest.env_steps == stopped["solved_at"]["env_steps"]
    assert stopped["last"] == stopped["final"]
    assert read_metrics(run.path)[-1]["env_steps"] == best.env_steps
    if task == "ddpg":  # The other's game cannot be saved, so it resumes with new episodes.
        resume(run.path, steps=700)
        assert what_was_learned(run.path) == what_was_learned(tmp_path / "whole")


def test_the_paddle_game_is_judged_by_its_hit_rate_and_not_its_return(tmp_path):
    summary = train("dqn", output=tmp_path, **SHORT["dqn"] | {"steps": 1, "success_threshold": 0})
    assert read_metrics(tmp_path)[0]["eval_reward"] < 0
    assert summary["solved_at"]["env_steps"] == 0
