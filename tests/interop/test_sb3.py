"""Zips in Stable-Baselines3's format, written without it, whose actions are known on paper."""

import base64
import itertools
import json
import pickle
import zipfile

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from parl_apps import api
from parl_apps.interop.sb3.archive import Space
from parl_apps.interop.sb3.scaling import _is_raw

ACTIONS = {"sign": spaces.Discrete(2), "pair": spaces.MultiDiscrete([2, 2]), "box": spaces.Box(-2, 2, (1,))}
ACTOR_CRITIC = "stable_baselines3.common.policies.ActorCriticPolicy"
DQN = "stable_baselines3.dqn.policies.DQNPolicy"
SIGN = [[-1], [1]]


class Meter(gym.Env):
    observation_space, max_episode_steps = spaces.Box(-40, 40, (1,)), 1

    def __init__(self, does="sign"):
        self.action_space = ACTIONS[does]

    def reset(self, *, seed=None, options=None):
        return np.float32([19]), {}

    def step(self, action):
        return np.float32([19]), float(np.all(action == 0)), True, False, {}


def named(name):
    return b"c%s\n%s\n" % tuple(part.encode() for part in name.rsplit(".", 1))


def quoted(pickled):
    return {":serialized:": base64.b64encode(pickled).decode()}


def write_zip(path, policy, does, layer, weight, last_two=None, **settings):
    settings = {"policy_kwargs": {}, **settings}
    settings["policy_class"] = quoted(named(policy) + b".") | {"__module__": policy.rpartition(".")[0]}
    values = {"observation_space": Meter.observation_space, "action_space": ACTIONS[does]}
    if last_two:
        values |= {"_last_original_obs": np.float32([last_two[:1]]), "_last_obs": np.float32([last_two[1:]])}
    settings |= {key: quoted(pickle.dumps(value)) for key, value in values.items()}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("policy.pth", pickle.dumps({f"{layer}.weight": np.float32(weight)}))
        archive.writestr("data", json.dumps(settings))
    return path


class Moments:
    def __init__(self, mean):
        self.mean, self.var = np.array([mean], float), np.array([4.0])


def write_statistics(path, mean):
    state = {"norm_obs": True, "obs_rms": Moments(mean), "epsilon": 0.0, "clip_obs": 10.0}
    state = pickle.dumps(state | {"old_obs": np.float32([[21]])}, 2)[2:-1]
    path.write_bytes(
        b"\x80\x02"
        + named("stable_baselines3.common.vec_env.vec_normalize.VecNormalize")
        + b")\x81"
        + state
        + b"b."
    )


def actions(path, does, *values, **settings):
    player = api.load_policy(path, env=Meter, env_args={"does": does}, **settings)
    return np.ravel([player.act([value]) for value in values]).tolist()


@pytest.mark.parametrize(
    ("policy", "does", "layer", "weight", "settings", "expected"),
    [
        (ACTOR_CRITIC, "box", "action_net", [[0.5]], {}, [0.5, -2]),
        (ACTOR_CRITIC, "pair", "action_net", [[0], [1], [3], [0]], {}, [2, 1]),
        ("sb3_contrib.ars.policies.ARSLinearPolicy", "box", "action_net.0", [[0.5]], {}, [0.5, -2]),
        (
            "sb3_contrib.qrdqn.policies.QRDQNPolicy",
            "sign",
            "quantile_net.quantile_net.0",
            [[3], [2], [0], [2]],
            {},
            [1, 0],
        ),
        (
            "stable_baselines3.sac.policies.SACPolicy",
            "box",
            "actor.mu.0",
            [[1]],
            {"use_sde": True},
            2 * np.tanh([1, -2]),
        ),
    ],
)
def test_a_zip_is_played_as_it_says(tmp_path, policy, does, layer, weight, settings, expected):
    path = write_zip(tmp_path / "model.zip", policy, does, layer, weight, **settings)
    assert actions(path, does, 1, -9) == pytest.approx(expected, abs=1e-6)


def test_other_spaces_flags_and_code_are_refused(tmp_path):
    path = write_zip(tmp_path / "model.zip", ACTOR_CRITIC, "sign", "action_net", SIGN)
    with pytest.raises(
        api.UserError, match=r"its actions are Discrete \[2\], but the game's are choices among \[2, 2\]"
    ):
        actions(path, "pair")
    with pytest.raises(api.UserError, match=r"its observations are Box \[1\], but the game's are \[4\]"):
        api.load_policy(path, env="gym:CartPole-v1")
    with pytest.raises(api.UserError, match="names its activation, tanh"):
        actions(path, "sign", activation="relu")
    own = {"features_extractor_class": "<class 'mine.Eyes'>"}
    write_zip(path, ACTOR_CRITIC, "sign", "action_net", SIGN, policy_kwargs=own)
    with pytest.raises(api.UserError, match=r"own features extractor, mine\.Eyes.*python:MODULE:CLASS"):
        actions(path, "sign")


def test_only_the_statistics_that_gave_its_last_observation_are_taken_unasked(tmp_path):
    path = write_zip(tmp_path / "model.zip", ACTOR_CRITIC, "sign", "action_net", SIGN, last_two=[19, 0.5])
    write_statistics(statistics := tmp_path / "vecnormalize.pkl", mean=10)
    with pytest.raises(api.UserError, match=r"it was trained under VecNormalize.*--vec-normalize FILE"):
        actions(path, "sign")
    assert actions(path, "sign", 9, 11, vec_normalize=str(statistics)) == [0, 1]
    assert actions(path, "sign", -1, 1, vec_normalize="RAW") == [0, 1]
    write_statistics(statistics, mean=20)
    assert actions(path, "sign", 19, 21) == [0, 1]


def test_a_certificate_keeps_the_statistics(tmp_path):
    path = write_zip(tmp_path / "model.zip", DQN, "sign", "q_net.q_net.0", SIGN, last_two=[21, 0.5])
    write_statistics(statistics := tmp_path / "vecnormalize.pkl", mean=20)
    game = {"env": f"python:{__name__}:Meter", "score_range": (0, 1)}
    api.certify(path, method="gre", m=20, sigma=0.01, output=tmp_path / "proof", **game)
    statistics.unlink()
    assert api.evaluate(tmp_path / "proof", episodes=2)["mean_return"] == 1


def test_an_off_policy_zip_is_asked_about_unless_it_shows_raw_observations(tmp_path):
    def written(*last_two):
        return write_zip(tmp_path / "dqn.zip", DQN, "sign", "q_net.q_net.0", SIGN, last_two, buffer_size=9)

    assert actions(written(7.3, 7.3), "sign", -1, 1) == [0, 1]
    with pytest.raises(api.UserError, match="does not show whether it was trained under VecNormalize"):
        actions(written(7.3, 0.4), "sign")


@pytest.mark.parametrize("game", ["CartPole-v1", "MountainCar-v0", "Pendulum-v1"])
def test_a_real_step_bears_a_mark_and_a_scaled_one_does_not(game):
    env = gym.make(game)
    env.reset(seed=0), env.action_space.seed(0)
    seen = np.array([env.step(env.action_space.sample())[0] for _ in range(8)])
    space = Space("Box", seen.shape[1:], bounds=(env.observation_space.low, env.observation_space.high))
    assert all(_is_raw(last, before, space) for before, last in itertools.pairwise(seen))
    scaled = (seen - seen.mean(axis=0)) / seen.std(axis=0)
    assert not any(_is_raw(last, original, space) for last, original in zip(scaled, seen, strict=True))
