"""The settings that PyMARL's, PyMARL2's and EPyMARL's files need."""

from dataclasses import replace

import numpy as np
import pytest

from parl_apps.envs.contract import EnvSpec
from parl_apps.policies.evaluate import evaluate
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.tasks.qmix.rewards import NO_REWARDS_YET, standardised
from parl_apps.tasks.qmix.settings import QMIXSettings
from parl_apps.training.resume import resume
from parl_apps.training.train import train
from tests.short_runs import SHORT
from tests.tasks.probes import BATTLE, episodes
from tests.tasks.qmix.test_learning import last_step_pays


@pytest.mark.parametrize(
    ("last_action", "agent_id", "expected"),
    [
        (True, False, [[7, 0, 0, 1], [8, 0, 0, 0]]),
        (False, True, [[7, 1, 0], [8, 0, 1]]),
        (False, False, [[7], [8]]),
    ],
)
def test_the_inputs_on_paper(last_action, agent_id, expected):
    settings = QMIXSettings(obs_last_action=last_action, obs_agent_id=agent_id)
    inputs = settings.inputs(EnvSpec("", "", 2, (1,), 3, 1)).rows(
        np.float32([[[7], [8]]]), np.array([[2, -1]])
    )
    assert inputs.tolist() == expected


@pytest.mark.parametrize(
    ("settings", "value"),
    [
        ({"use_rnn": False, "obs_last_action": False, "reward_scalarisation": "sum"}, 0.5),
        (
            {"use_layer_norm": True, "obs_agent_id": False, "update_target_interval": 1, "target_tau": 0.1},
            0.25,
        ),
        # The rewards 0, 0, 1 have mean 1/3 and variance 2/9.
        ({"standardise_rewards": True}, (0.25 - 1.75 / 3) / (2 / 9) ** 0.5),
    ],
    ids=str,
)
def test_each_variation_learns_the_value_known_on_paper(learner, settings, value):
    team = learner(last_step_pays, 3, 3, gamma=0.5, **settings)
    team.learn(120)
    assert team.first_value() == pytest.approx(value, abs=0.04)


@pytest.mark.parametrize(("continuing", "value"), [(True, 2), (False, 1)])
def test_a_time_limit_may_count_as_an_ending(learner, continuing, value):
    forgetful = {"use_rnn": False, "obs_last_action": False, "update_target_interval": 10}
    team = learner(lambda *_: (1.0, 0), 1, 1, gamma=0.5, continuing_episode=continuing, **forgetful)
    team.learn(150)
    assert team.first_value() == pytest.approx(value, abs=0.05)


def test_standardising_counts_the_padding_and_all_earlier_batches():
    # Three episodes of 3, 2 and no steps; the last is only the observation at a time limit.
    batch = replace(
        episodes(BATTLE, [3, 2, 1], np.random.default_rng(0)), reward_R=np.float32([1, 2, 99, 3, 4, 8])
    )
    padded = np.array([1, 2, 3, 4, 8, 0, 0, 0, 0])
    rewards, moments = standardised(batch, NO_REWARDS_YET)
    assert rewards[0] == pytest.approx((1 - 2) / padded.std(ddof=1), rel=1e-3)
    _, (count, mean, variance) = standardised(replace(batch, reward_R=0 * batch.reward_R), moments)
    assert (count, mean, variance) == pytest.approx((18, 1, padded.var(ddof=1) / 2 + 1), rel=1e-3)


def test_a_whole_run_keeps_pace_with_its_episodes_and_resumes_exactly(tmp_path):
    settings = {name: value for name, value in SHORT["qmix"].items() if name != "env_steps_per_update"}
    settings |= {"episodes_per_update": 2, "memory_warmup_size": 4, "state_last_action": False}
    settings |= {"use_rnn": False, "obs_last_action": False, "standardise_rewards": True}
    whole = train("qmix", output=tmp_path / "whole", **settings | {"steps": 600})
    # An episode that ends with the last round is counted, but its closing row is never stored.
    stored = range(whole["episodes"] - settings["envs_per_actor"], whole["episodes"] + 1)
    assert whole["updates"] in [(n - 4) // 2 + 1 for n in stored]
    train("qmix", output=tmp_path / "halves", **settings | {"steps": 300})
    resume(tmp_path / "halves", steps=600)
    first, second = (
        PolicyFile.read(tmp_path / name / "checkpoints" / "latest.safetensors").weights
        for name in ("whole", "halves")
    )
    np.testing.assert_equal(first, second)
    assert first["mixer.hyper_b_1.0.weight"].shape[0] == 48 - 3 * 9
    assert first["agent.fc1.weight"].shape[0] == 30 + 3
    assert evaluate(tmp_path / "whole", episodes=2)["mean_length"] > 1


def test_only_a_battles_state_holds_the_last_actions():
    settings = QMIXSettings.parse({"env": "pettingzoo:any", "state_last_action": "false"})
    assert settings.as_the_mixer_sees(BATTLE) == BATTLE
    assert "being for battles" in settings.idle(BATTLE)["state_last_action"]
