import functools

import gymnasium
import numpy as np
import pytest

from parl_apps import api
from parl_apps.cli.main import main
from parl_apps.envs.contract import EnvSpec
from parl_apps.policies.evaluate import evaluation_chance
from parl_apps.policies.own import OwnPolicy, source_name
from parl_apps.rollout.episodes import NoisyPolicy
from parl_apps.tasks.base.contract import opening_step


class Sway:
    """Has a memory, and writes into what it is given."""

    def __init__(self, spec, gain=1.0):
        self.gain = gain

    def reset(self):
        self.last = np.zeros(4)

    def act(self, obs, mask):
        action, self.last = int(obs[2] + self.gain * (obs[2] - self.last[2]) > 0), obs
        mask[:] = False
        return action


class Charge:
    def reset(self):
        pass

    def act(self, obs, mask):
        return [6 + row[6:].argmax() if row[6:].any() else 4 if row[4] else row.argmax() for row in mask]


def always(answer):
    return type("Always", (Charge,), {"act": lambda self, obs, mask: answer()})


def test_scores_equal_a_plain_loop_s_however_the_policy_is_given():
    game, policy, lengths = gymnasium.make("CartPole-v1", max_episode_steps=80), Sway(None, 0.5), []
    for seed in evaluation_chance(5, 0)[0].tolist():
        (obs, _), over = game.reset(seed=seed), False
        policy.reset()
        lengths.append(0)
        while not over:
            obs, _, ended, cut, _ = game.step(policy.act(obs, np.ones(2, bool)))
            over, lengths[-1] = ended or cut, lengths[-1] + 1
    assert len(set(lengths)) > 1
    for given in (policy, functools.partial(Sway, gain=0.5)):
        result = api.evaluate(given, env="gym:CartPole-v1", max_episode_steps=80, episodes=5)
        assert result["mean_length"] == np.mean(lengths)


def test_a_team_is_scored_drawn_recorded_and_certified(tmp_path, capsys):
    policy = [f"Python:{__name__}:Charge", "--env", "battle:3m"]
    assert api.evaluate(Charge, env="battle:3m", episodes=20)["win_rate"] > 0.4
    assert main(["eval", *policy, "--episodes", "2"]) == 0
    assert main(["record", *policy, "--episodes", "2", "--output", str(tmp_path / "a.npz")]) == 0
    assert main(["replay", *policy, "--max-episode-steps", "2", "--output", str(tmp_path / "a.gif")]) == 0
    certificate = api.certify(Charge, env="battle:3m", method="gre", m=40, output=tmp_path / "proof")
    assert certificate.results[0].unattacked > 0.4


def test_continuous_actions_are_kept_within_their_bounds(tmp_path):
    path = api.record(always(lambda: [9.0]), env="gym:Pendulum-v1", episodes=1, output=tmp_path / "a.npz")
    assert set(np.load(path)["actions"].flat) == {2.0}


def test_noisy_frames_keep_their_scale():
    seen, spec = [], EnvSpec("frames", "", 1, (4, 8, 8), 2, 5, pixels=True)
    watcher = type("Watcher", (Charge,), {"act": lambda self, obs, mask: seen.append(obs) or 0})
    step = opening_step(spec, np.full((1, 1, 4, 8, 8), 100, np.uint8))
    for sigma in (0, 0.01):
        policy = NoisyPolicy(OwnPolicy(source_name(watcher), spec), sigma)
        policy.act(step, np.zeros((1, 1, 1), np.float32), np.random.default_rng(0))
    assert [frames.mean() for frames in seen] == pytest.approx([100, 100], abs=1)
    assert seen[1].std() == pytest.approx(2.55, rel=0.2)


@pytest.mark.parametrize(
    ("env", "answer", "message"),
    [
        ("battle:3m", lambda: [1, 1], r"step 1 .*Always gave .1, 1., of shape .2,.*must have shape .3,"),
        ("battle:3m", lambda: [1, 0, 1], "0 as agent 1's action, where the mask allows"),
        ("battle:3m", lambda: [1, 1, 1], r"step \d\d .* where the mask allows \[0\]"),
        ("paddle", lambda: None, "None as the action"),
        ("paddle", lambda: -1, "-1 as the action"),
        ("paddle", lambda: 0.5, "0.5 as the action"),
        ("paddle", lambda: np.nan, "nan as the action"),
        ("paddle", lambda: 1 / 0, r"raised ZeroDivisionError.*test_own.py line"),
        ("tennis", lambda: [[0, np.nan]] * 2, "must be finite"),
    ],
)
def test_a_bad_action_is_named(env, answer, message):
    with pytest.raises(api.RunError, match=message):
        api.evaluate(always(answer), env=env, episodes=1)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("python:no_such_module:Policy", "cannot find"),
        ("python:os:getcwd", "is not a class"),
        ("python:pathlib:Path", "has no reset and no act"),
        (type("Blind", (Charge,), {"act": lambda self, obs: 0}), r"act must take \(obs, mask\)"),
        (type("Bare", (Charge,), {"__init__": lambda self: None}), r"__init__ must take \(spec\)"),
        (lambda spec: np.load("no-such-weights"), "on being built.*FileNotFoundError"),
        (3, "neither a policy's name nor its class"),
    ],
)
def test_a_class_that_does_not_fit_is_explained(policy, message):
    with pytest.raises(api.UserError, match=message):
        api.evaluate(policy, env="paddle")
