"""Zips from Stable-Baselines3 and sb3-contrib play the actions that those libraries play."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from parl_apps import api

sb3, contrib = pytest.importorskip("stable_baselines3"), pytest.importorskip("sb3_contrib")
torch, vec_env = pytest.importorskip("torch"), pytest.importorskip("stable_baselines3.common.vec_env")

VECTOR = spaces.Box(np.float32([-3, 0, 5]), np.float32([3, 4, 9]))
PICTURE = spaces.Box(0, 255, (36, 40, 3), np.uint8)
OBSERVATIONS = {
    "vector": VECTOR,
    "grid": spaces.Box(-2, 5, (2, 3), np.float64),
    "discrete": spaces.Discrete(5),
    "choices": spaces.MultiDiscrete([2, 3]),
    "bits": spaces.MultiBinary(4),
    "dict": spaces.Dict({"z": VECTOR, "a": spaces.Discrete(3), "m": spaces.Box(0, 1, (2, 2))}),
    "picture": PICTURE,
    "planes": spaces.Box(0, 255, (3, 36, 40), np.uint8),
    "camera": spaces.Dict({"speed": VECTOR, "eye": PICTURE}),
}
ACTIONS = {
    "discrete": spaces.Discrete(4),
    "choices": spaces.MultiDiscrete([2, 3, 2]),
    "bits": spaces.MultiBinary(3),
    "box": spaces.Box(np.float32([-2, 0]), np.float32([1, 0.5])),
}


class Game(gym.Env):
    max_episode_steps = 7

    def __init__(self, sees="vector", does="discrete"):
        self.observation_space, self.action_space = OBSERVATIONS[sees], ACTIONS[does]

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}

    def action_masks(self):
        space = self.action_space
        return np.ones(2 * space.n if isinstance(space, spaces.MultiBinary) else spaces.flatdim(space), bool)


def saved(folder, name, sees, does, policy=None, scaling=None, learns=False, sde=False, **options):
    """With weights large enough that actions vary."""
    env = vec_env.DummyVecEnv([lambda: gym.wrappers.TimeLimit(Game(sees, does), 7)])
    OBSERVATIONS[sees].seed(0)
    env = env if scaling is None else vec_env.VecNormalize(env, **scaling)
    algorithm = getattr(sb3, name, None) or getattr(contrib, name)
    sizes = {"buffer_size": 20} if issubclass(algorithm, sb3.DQN.__base__) else {}
    sizes |= {"n_steps": 8, "batch_size": 8} if "PPO" in name else {}
    sizes |= {"use_sde": True} if sde else {}
    policy = policy or ("MultiInputPolicy" if sees in ("dict", "camera") else "MlpPolicy")
    options = options if policy == "LinearPolicy" else {"net_arch": [8, 6]} | options
    model = algorithm(policy, env, seed=0, policy_kwargs=options, **sizes)
    if learns or scaling is not None:
        model.learn(16)
    for weight in model.policy.parameters():
        torch.nn.init.normal_(weight, std=1.5 * weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.1)
    model.save(folder / "model.zip")
    if scaling is not None:
        env.save(folder / "vecnormalize.pkl")
    return model


def opened(folder, sees="vector", does="discrete", **settings):
    return api.load_policy(folder / "model.zip", env=Game, env_args={"sees": sees, "does": does}, **settings)


def assert_same_actions(model, player, sees):
    space, scaler, actions = OBSERVATIONS[sees], model.get_vec_normalize_env(), model.action_space
    for _ in range(20):
        obs = space.sample()
        theirs, _ = model.predict(scaler.normalize_obs(obs) if scaler else obs, deterministic=True)
        ours = player.act(spaces.flatten(space, obs))
        if isinstance(actions, spaces.MultiDiscrete | spaces.MultiBinary):
            ours = np.unravel_index(ours, getattr(actions, "nvec", (2,) * actions.shape[0]))
        np.testing.assert_allclose(ours, theirs, atol=2e-5)


def case(name, sees="vector", does="discrete", **options):
    return pytest.param(name, sees, does, options, id=" ".join([name, sees, does, *options]))


@pytest.mark.parametrize(
    ("name", "sees", "does", "options"),
    [
        *(case(name, does=does) for name in ("A2C", "PPO", "TRPO") for does in ACTIONS),
        *(case("MaskablePPO", does=does) for does in ("discrete", "choices", "bits")),
        *(case(name) for name in ("DQN", "QRDQN", "ARS")),
        *(case(name, does="box") for name in ("DDPG", "TD3", "SAC", "TQC", "ARS")),
        *(case(name, sees, "box") for name in ("PPO", "SAC") for sees in list(OBSERVATIONS)[1:]),
        *(case(name, does="box", sde=True) for name in ("PPO", "SAC", "TQC")),
        *(case(name, "picture", "box", policy="CnnPolicy") for name in ("PPO", "TD3")),
        *(case(name, does="box", scaling={"clip_obs": 1.5}) for name in ("PPO", "SAC")),
        *(
            case("PPO", does="box", activation_fn=getattr(torch.nn, name))
            for name in [
                "ReLU",
                "ELU",
                "LeakyReLU",
                "GELU",
                "SiLU",
                "Sigmoid",
                "SELU",
                "Mish",
                "Softplus",
                "ReLU6",
            ]
        ),
        case("PPO", does="box", sde=True, squash_output=True),
        case("SAC", does="box", sde=True, clip_mean=0.3),
        case("SAC", does="box", sde=True, clip_mean=0.0),
        case("ARS", does="box", policy="LinearPolicy"),
        case("ARS", does="box", squash_output=False, with_bias=False),
        case("PPO", does="box", net_arch={"pi": [], "vf": [4]}),
        case("PPO", does="box", net_arch=[4] * 7),
        case("QRDQN", "planes", policy="CnnPolicy", n_quantiles=3),
        case("PPO", "camera", "box", share_features_extractor=False),
        case("PPO", "planes", "box", policy="CnnPolicy", normalize_images=False),
        case("PPO", "dict", "box", scaling={"norm_obs_keys": ["z"]}),
        case("PPO", "grid", "box", scaling={}),
        case("PPO", does="box", scaling={"norm_obs": False}),
        case("DQN", scaling={}),
        case("DQN", "discrete", learns=True),
        case("DQN", "picture", policy="CnnPolicy", learns=True),
    ],
)
def test_the_same_actions(tmp_path, name, sees, does, options):
    model = saved(tmp_path, name, sees, does, **options)
    assert_same_actions(model, opened(tmp_path, sees, does), sees)


@pytest.mark.parametrize(
    ("name", "policy", "options"),
    [
        ("PPO", "CnnPolicy", {"net_arch": []}),
        ("PPO", "CnnPolicy", {}),
        ("PPO", "MlpPolicy", {}),
        ("DQN", "CnnPolicy", {}),
        ("DQN", "CnnPolicy", {"normalize_images": False}),
    ],
)
def test_atari_s_frames(tmp_path, monkeypatch, name, policy, options):
    pytest.importorskip("ale_py")
    monkeypatch.setitem(OBSERVATIONS, "frames", spaces.Box(0, 255, (84, 84, 4), np.uint8))
    model = saved(tmp_path, name, "frames", "discrete", policy, **options)
    player = api.load_policy(tmp_path / "model.zip", env="atari:PongNoFrameskip-v4", restrict_actions=4)
    patches = np.random.default_rng(0).integers(256, size=(20, 4, 4, 4), dtype=np.uint8)
    frames = patches.repeat(21, axis=2).repeat(21, axis=3)
    assert [player.act(each) for each in frames] == model.predict(frames, deterministic=True)[0].tolist()


class Doubled(sb3.common.torch_layers.FlattenExtractor):
    def forward(self, obs):
        return 2 * super().forward(obs)


class OwnPolicy(sb3.ppo.MlpPolicy):
    pass


class ReLU(torch.nn.Tanh):
    pass


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("RecurrentPPO", {"policy": "MlpLstmPolicy"}, "LSTM"),
        ("CrossQ", {}, "batch renormalisation"),
        ("PPO", {"policy": OwnPolicy}, "a class of its own"),
        ("PPO", {"features_extractor_class": Doubled}, "own features extractor.*Doubled"),
        ("PPO", {"activation_fn": ReLU}, "its activation is .*test_sb3_library.ReLU"),
        ("PPO", {"activation_fn": lambda: torch.nn.LeakyReLU(0.2)}, "its activation is <function"),
        ("SAC", {"activation_fn": torch.nn.PReLU}, "its activation is .*PReLU"),
    ],
)
def test_the_true_reason_and_the_way_out(tmp_path, name, options, reason):
    saved(tmp_path, name, "vector", "box", **options)
    with pytest.raises(api.UserError, match=f"{reason}.*python:MODULE:CLASS"):
        opened(tmp_path, does="box")


@pytest.mark.parametrize("name", ["PPO", "DQN", "ARS"])
def test_statistics_that_are_elsewhere_are_asked_for(tmp_path, name):
    model = saved(tmp_path, name, "vector", "discrete", scaling={})
    moved = (tmp_path / "vecnormalize.pkl").rename(tmp_path / "moments")
    with pytest.raises(api.UserError, match="it was trained under VecNormalize"):
        opened(tmp_path)
    assert_same_actions(model, opened(tmp_path, vec_normalize=str(moved)), "vector")
