"""What was derived is derived again when its source changes, and what was given stays."""

import shutil
from pathlib import Path

import pytest

from parl_apps.errors import UserError
from parl_apps.runs.folder import RunFolder
from parl_apps.training.plan import Plan, stored_settings
from parl_apps.training.resume import resume
from parl_apps.training.train import train
from tests.short_runs import what_was_learned

POLE = "gym:CartPole-v1"
TINY = {"actors": 0, "envs_per_actor": 1, "round_steps": 10, "max_episode_steps": 5}
TINY |= {"test_episodes": 1, "final_episodes": 1}


def stored(folder, task, config=None, **flags):
    run, settings = RunFolder(folder), Plan.new(task, config, flags).settings
    run.write_config(task, settings.model_dump(mode="json"))
    return run.config


def edit(config, old, new):
    assert f"\n{old}\n" in config.read_text()
    config.write_text(config.read_text().replace(f"\n{old}\n", f"\n{new}\n"))


def test_another_game_has_its_own_threshold_and_none_of_the_first_ones_options(tmp_path):
    config = stored(tmp_path, "ppo", reward_sparse=True)
    again = Plan.new("ppo", config, {}).settings
    assert again == stored_settings(RunFolder(tmp_path))[1] and again.provenance.given == ("reward_sparse",)
    pole = Plan.new("ppo", config, {"env": POLE}).settings
    assert (pole.success_threshold, pole.reward_sparse, pole.critic) == (475, False, None)
    edit(config, "env: battle:3m", f"env: {POLE}")
    assert Plan.new("ppo", config, {}).settings.success_threshold == 475
    edit(config, "success_threshold: 0.9", "success_threshold: 400")
    assert Plan.new("ppo", config, {}).settings.success_threshold == 400


def test_a_given_threshold_stays_and_a_derived_one_follows_the_episodes_length(tmp_path):
    config = stored(tmp_path, "ppo", success_threshold=0.9)
    assert Plan.new("ppo", config, {"env": POLE}).settings.success_threshold == 0.9
    config = stored(tmp_path, "ppo", env="gym:Acrobot-v1")
    assert Plan.new("ppo", config, {"max_episode_steps": 50}).settings.success_threshold is None


def test_what_follows_a_games_arguments_is_outdated_by_others(tmp_path):
    stored(tmp_path, "ppo", env="gym:Pendulum-v1", env_args="g=9.81")
    settings = stored_settings(RunFolder(tmp_path))[1]
    assert settings.provenance.outdated_by(vars(settings)) == []
    assert settings.provenance.outdated_by(vars(settings) | {"env_args": {"g": 1}}) == [
        "success_threshold",
        "sides",
    ]


def test_an_older_runs_threshold_and_span_are_derived_again():
    old = Path(__file__).parent / "format-2"
    assert Plan.new("dqn", old / "dqn", {"env": POLE}).settings.success_threshold == 475
    assert Plan.new("dqn", old / "dqn", {"steps": 10**7}).settings.lr_anneal_steps == 10**7


def test_a_span_follows_the_steps_both_ways_unless_it_was_given(tmp_path):
    def span(config, steps):
        return Plan.new("ppo", config, {"steps": steps}).settings.lr_anneal_steps

    config = stored(tmp_path, "ppo", "ppo-certifiable-3m", steps=2e6)
    assert [span(config, steps) for steps in (3e6, 1e6, 10)] == [3e6, 1e6, 8e5]
    edit(config, "lr_anneal_steps: 2000000", "lr_anneal_steps: 500")
    assert span(config, 3e6) == 500
    assert span(stored(tmp_path, "ppo", lr_anneal_steps=8e5), 3e6) == 8e5


def test_more_steps_stretch_the_span_and_the_run_records_where(tmp_path):
    config = stored(tmp_path, "ppo", "ppo-certifiable-cartpole", **TINY, steps=20)
    config.write_text(config.read_text().replace("2000000", "20"))
    first = train("ppo", config=config, output=tmp_path / "run")
    shutil.copytree(tmp_path / "run", tmp_path / "kept")
    edit(tmp_path / "kept" / "config.yaml", "lr_anneal_steps: 20", "lr_anneal_steps: 30")
    with pytest.raises(UserError, match="gives lr_anneal_steps: 30, but the run began with 20"):
        resume(tmp_path / "kept", steps=60)

    resume(tmp_path / "run", steps=60)
    settings = stored_settings(RunFolder(tmp_path / "run"))[1]
    assert (settings.lr_anneal_steps, settings.facts.stretches) == (60, (first["env_steps"],))
    assert Plan.new("ppo", tmp_path / "run", {}).settings.facts.stretches == ()

    train("ppo", config=config, output=tmp_path / "given", lr_anneal_steps=20)
    resume(tmp_path / "given", steps=60)
    settings = stored_settings(RunFolder(tmp_path / "given"))[1]
    assert (settings.lr_anneal_steps, settings.facts.stretches) == (20, ())
    assert what_was_learned(tmp_path / "given")[0] != what_was_learned(tmp_path / "run")[0]


def test_with_no_env_a_run_starts_on_its_sources_game(tmp_path):
    train("ppo", output=tmp_path, scenario="2m_vs_1z", reward_sparse=True, steps=1, **TINY)
    same = Plan.new("ppo", None, {"init_from": tmp_path}).settings
    assert (same.env, same.reward_sparse, same.max_episode_steps) == ("battle:2m_vs_1z", True, 5)
    assert not Plan.new("ppo", None, {"init_from": tmp_path, "reward_sparse": False}).settings.reward_sparse
    assert not Plan.new("ppo", None, {"init_from": tmp_path, "scenario": "2m_vs_1z"}).settings.reward_sparse
    assert Plan.new("qmix", None, {"init_from": "zoo:8m"}).settings.env == "battle:8m"


def test_a_spread_cannot_be_given_to_a_policy_that_has_one(tmp_path):
    train("ppo", output=tmp_path, env="gym:Pendulum-v1", steps=1, **TINY)
    with pytest.raises(UserError, match="--initial-std has no effect with --init-from"):
        Plan.new("ppo", None, {"init_from": tmp_path, "initial_std": 0.1})
