import itertools

import numpy as np
import pytest

from parl_apps.envs.lookup import describe
from parl_apps.errors import UserError
from parl_apps.policies.evaluate import evaluate, interval_95
from parl_apps.policies.export import export
from parl_apps.rollout.episodes import Episode
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.metrics import read_metrics
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.tasks.base.lookup import find_task
from parl_apps.training.scoreboard import Scoreboard
from parl_apps.training.state import RunState
from parl_apps.training.train import train
from tests.short_runs import SHORT
from tests.training.small_games import Sign


def scoreboard(folder, task, **values):
    settings, state, run = find_task(task).settings.parse(values), RunState(games=[None]), RunFolder(folder)
    run.checkpoints.mkdir()
    return Scoreboard(run, task, settings, describe(settings), state), state


def rally(*returns):
    return Episode(np.array(returns), 50, {"mean_score": max(returns)})


def test_intervals_are_the_textbook_ones():
    assert interval_95(np.ones(10), is_rate=True) == pytest.approx([0.7225, 1], abs=1e-4)
    assert interval_95(np.repeat([0, 1], 50), is_rate=True) == pytest.approx([0.4038, 0.5962], abs=1e-4)
    assert interval_95(np.array([1.0, 2, 3])) == pytest.approx(
        [2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5], abs=1e-4
    )
    assert interval_95(np.array([1.0])) is None


def test_solving_needs_a_full_window(tmp_path):
    board, state = scoreboard(tmp_path, "ddpg", success_threshold=0.5)
    board.add_training_episodes([rally(2.6, 2.6)] * 99)
    assert state.solved_at is None
    board.add_training_episodes([rally(0, 0)] * 5)
    assert state.solved_at["episode"] == 100


@pytest.mark.parametrize(("rule", "episode"), [("max", 225), ("mean", 250)])
def test_the_true_solving_episode_is_reported_under_either_rule(tmp_path, rule, episode):
    board, state = scoreboard(tmp_path, "ddpg", success_threshold=0.5, score=rule)
    board.add_training_episodes([rally(0, 0)] * 200 + [rally(2, 0)] * 100)
    assert state.solved_at["episode"] == episode


def test_the_best_policy_is_the_one_that_wins_most_and_not_the_latest(tmp_path):
    board, state = scoreboard(tmp_path, "qmix")
    for state.env_steps, won, reward in [(0, 0, 19), (10, 1, 12), (20, 1, 15), (30, 0, 20)]:
        state.tested_weights = {"marker": np.array([state.env_steps])}
        board.add_evaluation([Episode(np.array([reward]), 9, {"win_rate": won})], {})
    assert PolicyFile.read(RunFolder(tmp_path).best_policy).weights["marker"] == 20


@pytest.mark.parametrize("envs", [2, 16])
def test_updates_follow_steps_however_many_games_are_played(tmp_path, envs):
    assert train("qmix", output=tmp_path, **SHORT["qmix"] | {"envs_per_actor": envs})["updates"] == 1200 / 20


def test_a_run_stops_at_its_episode_limit_or_once_solved(tmp_path):
    assert train("ddpg", output=tmp_path / "a", **SHORT["ddpg"], episodes=7)["episodes"] == 7
    easy = {"success_threshold": -1, "stop_when_solved": True, "steps": 10**6}
    summary = train("ddpg", output=tmp_path / "b", **SHORT["ddpg"] | easy)
    assert summary["solved_at"]["episode"] == 100 <= summary["episodes"] < 120


def test_a_policy_scores_the_same_from_its_run_its_export_and_a_run_started_from_either(tmp_path):
    summary = train("qmix", output=tmp_path / "run", **SHORT["qmix"])
    exported = export(tmp_path / "run", format="pymarl", output=tmp_path / "agent.npz")
    assert evaluate(tmp_path / "run", episodes=4) == summary["final"]
    assert evaluate(exported, env="battle:3m", episodes=4) == summary["final"]
    for source in (tmp_path / "run", exported):
        untrained = {"actors": 0, "steps": 1, "round_steps": 1, "final_episodes": 4, "test_episodes": 1}
        assert (
            train("qmix", output=tmp_path / f"from {source.name}", init_from=str(source), **untrained)[
                "final"
            ]
            == summary["final"]
        )
    with pytest.raises(UserError, match=r"does not fit battle:8m: .* but must be"):
        evaluate(tmp_path / "run", env="battle:8m")
    with pytest.raises(UserError, match="never overwritten"):
        export(tmp_path / "run", format="pymarl", output=exported)


@pytest.mark.parametrize(("with_noise", "best"), [(True, 0.6915), (False, 1)])
def test_a_policy_trained_under_noise_is_judged_under_it(tmp_path, with_noise, best):
    settings = {"obs_noise": 2, "test_episodes": 300, "final_episodes": 300, "test_steps": 1200}
    settings |= {"env_steps_per_update": 4, "batch_size": 64, "lr": 0.01, "test_with_noise": with_noise}
    summary = train("dqn", output=tmp_path, env=Sign, **SHORT["dqn"] | settings)
    scores = [
        read_metrics(tmp_path)[-1]["eval_reward"],
        *(summary[k]["mean_return"] for k in ("final", "last")),
    ]
    assert scores == pytest.approx([best] * 3, abs=0.08)
    assert summary["final"] == evaluate(tmp_path, episodes=300, obs_noise=2 * with_noise)


def test_a_confirmed_policy_takes_the_place_of_a_luckier_one(tmp_path):
    board, state = scoreboard(tmp_path, "qmix", stop_when_solved=True)
    kept = []
    for state.env_steps, won, confirming in [(0, 1, []), (1, 0.95, []), (2, 0.92, [1])]:
        state.tested_weights = {"marker": np.zeros(1)}
        board.add_evaluation([Episode(np.zeros(1), 9, {"win_rate": won})], {}, confirming)
        kept.append(state.best_env_steps)
    assert (kept, state.solved_at["env_steps"]) == ([0, 0, 2], 2)


def test_the_last_policy_is_scored_beside_the_best(tmp_path, monkeypatch):
    falling = itertools.count(0, -1)  # so that the first evaluation stays the best
    monkeypatch.setattr(
        "parl_apps.training.scoreboard.mean_scores",
        lambda episodes: dict.fromkeys(episodes[0].scores, next(falling)),
    )
    summary = train("qmix", output=tmp_path, **SHORT["qmix"])
    assert summary["best_env_steps"] == 0
    assert summary["last"] == evaluate(RunFolder(tmp_path).latest_policy, episodes=4) != summary["final"]
