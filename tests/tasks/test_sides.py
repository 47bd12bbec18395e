"""Agents that differ, and rivals, through whole runs."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from parl_apps import api
from parl_apps.envs.adapters.sides import sides_by_rewards
from parl_apps.envs.lookup import describe
from parl_apps.envs.settings import GameSettings
from parl_apps.runs.folder import read_config
from parl_apps.tasks.base.lookup import find_task, method_name
from parl_apps.training.train import train
from tests.tasks.probes import Clock, build, last_step_pays, random_batch

PAYMENTS = {
    "shared": lambda a, rng: [a.sum()] * len(a),
    "own": lambda a, rng: a - 0.5,
    "one pays a toll": lambda a, rng: [1 + a[0], -1 - a[1], 1 + a[2]],
    "zero sum": lambda a, rng: np.array([1, 1, -2]) * (a[0] - a[2]),
    "places": lambda a, rng: [-np.abs(a - [0.1, 0.5, 0.9]).mean()] * 3,
    "tug": lambda a, rng: np.array([1, -1]) * (a[0] - a[1]),
}


class Table(ParallelEnv):
    """Four steps in which nothing is seen. Actions run from 0 to 1."""

    max_cycles = 4

    def __init__(self, pays, names="red_0,red_1,blue_0", continuous=False):
        self.possible_agents, self._pays, self._continuous = names.split(","), PAYMENTS[pays], continuous

    def observation_space(self, agent):
        return Box(0, 1, (1,))

    def action_space(self, agent):
        return Box(0, 1, (1,)) if self._continuous else Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self._rng, self._clock = self.possible_agents[:], np.random.default_rng(seed), 0
        return dict.fromkeys(self.agents, np.ones(1, "f")), {}

    def step(self, actions):
        rewards, self._clock = self._pays(np.ravel(list(actions.values())), self._rng), self._clock + 1
        each = lambda value: dict.fromkeys(actions, value)  # noqa: E731
        return (
            each(np.ones(1, "f")),
            dict(zip(actions, rewards, strict=True)),
            each(self._clock == 4),
            each(False),
            {},
        )


@pytest.mark.parametrize(
    ("arguments", "sides"),
    [
        ({"pays": "shared"}, ()),
        ({"pays": "own"}, ()),
        ({"pays": "one pays a toll"}, ()),
        ({"pays": "zero sum"}, ("red", "red", "blue")),
        ({"pays": "zero sum", "names": "player_0,player_1,player_2"}, ("player_0", "player_0", "player_2")),
        ({"pays": "zero sum", "continuous": True}, ("red", "red", "blue")),
    ],
    ids=str,
)
def test_rivals_are_found_by_their_rewards(arguments, sides):
    spec = describe(GameSettings.parse({"env": Table, "env_args": arguments}))
    assert (spec.side_N, spec.groups) == (sides, ((0, 1), (2,)) if sides else ((0, 1, 2),))


@pytest.mark.parametrize(
    ("payments", "names", "sides"),
    [
        (4 * np.eye(4) - 1, "p0 p1 p2 p3", "p0 p1 p2 p3"),
        (np.eye(3), "a b c", "a b c"),
        ([[1, 0], [1, 0], [0, 1], [0, 1], [0, 0]], "white black", "white black"),
        ([[1, 1, -1], [-1, -1, 1]], "ann bob cat", "ann ann cat"),
        ([[1, 0], [0, 1], [0, 0], [1, 1]], "a b", "team"),
    ],
    ids=["four players", "one winner", "draws", "allies", "independent"],
)
def test_sides_from_the_outcomes_of_one_step_games(payments, names, sides):
    reward = np.random.default_rng(0).choice(np.array(payments, float), 400)
    assert sides_by_rewards(reward, reward, names.split()) == tuple(sides.split())


def test_the_user_has_the_last_word_on_sides():
    game = {"env": Table, "env_args": {"pays": "zero sum"}}
    assert describe(GameSettings.parse({**game, "sides": "all"})).side_N == ()
    assert describe(GameSettings.parse({**game, "sides": "a b a"})).groups == ((0, 2), (1,))
    with pytest.raises(api.UserError, match="3 agents"):
        describe(GameSettings.parse({**game, "sides": "a b"}))


def test_qmix_refuses_rivals_and_names_an_algorithm_for_them():
    with pytest.raises(api.UserError, match=r"rivals, red against blue.*`ppo --env"):
        train("qmix", env=Table, env_args={"pays": "zero sum"})


SMALL = {"actors": 0, "envs_per_actor": 8, "round_steps": 10, "hidden_sizes": "16", "gamma": 0, "lr": 0.01}
SMALL |= {"test_episodes": 2, "final_episodes": 2, "env": Table}
DDPG = {
    "steps": 1200,
    "memory_warmup_size": 300,
    "env_steps_per_update": 6,
    "batch_size": 64,
    "noise_theta": 1,
}


@pytest.mark.parametrize(
    ("task", "values"),
    [("ppo", {"steps": 1200, "minibatches": 1}), ("ddpg", DDPG), ("ddpg", DDPG | {"critic": "central"})],
    ids=["ppo", "ddpg", "maddpg"],
)
def test_each_side_pulls_its_own_way_and_has_its_own_score(task, values, tmp_path):
    arguments = {"pays": "tug", "names": "left,right", "continuous": True}
    summary = train(task, output=tmp_path, env_args=arguments, **SMALL, **values)
    assert read_config(tmp_path / "config.yaml")[1]["sides"] in (["left", "right"], ("left", "right"))
    assert summary["best_env_steps"] == summary["env_steps"]
    assert summary["final"]["left_return"] == pytest.approx(-summary["final"]["right_return"])
    actions = api.load_policy(tmp_path).act(np.ones((2, 1)))
    assert (actions > 0.9).all()
    if values is not DDPG:
        exported = api.paddle.jit.load(str(api.export(tmp_path) / "policy"))
        inputs = api.paddle.to_tensor(np.float32([[1, 1, 0], [1, 0, 1]] if task == "ppo" else [[1], [1]]))
        np.testing.assert_allclose(exported(inputs).numpy(), actions, atol=1e-5)


def test_ddpg_tells_like_agents_apart_unless_the_run_is_of_the_first_layout(tmp_path):
    values = SMALL | DDPG | {"env_args": {"pays": "places", "continuous": True}, "steps": 3000}
    assert (
        train("ddpg", output=tmp_path / "new", **values | {"actor_lr_scale": 0.3})["final"]["mean_return"]
        > -0.5
    )
    train(
        "ddpg",
        output=tmp_path / "old",
        **values | {"steps": 100, "facts": {"input_layout": 1}, "obs_agent_id": False},
    )
    train("ddpg", output=tmp_path / "warm", **values | {"steps": 100, "init_from": tmp_path / "old"})
    assert np.ptp(api.load_policy(tmp_path / "warm").act(np.ones((3, 1)))) == 0


def test_a_central_critic_sees_every_observation_and_the_others_actions():
    spec = Clock(last_step_pays, length=1, bounds=((-1.0,), (1.0,)), n_agents=2).spec
    algorithm = build(find_task("ddpg"), spec, critic="central").alg
    batch = random_batch(spec, np.random.default_rng(0), size=4)
    o, a = batch.obs_BO[:, 0], batch.action_B[:, 0]
    view = algorithm.q._central_view(*map(api.paddle.to_tensor, (batch.obs_BO, batch.action_B)))
    assert view.numpy()[2:].tolist() == [[o[2], o[3], 0, a[3], o[2]], [o[2], o[3], a[2], 0, o[3]]]


@pytest.mark.parametrize(
    ("task", "settings", "name"),
    [
        ("ppo", {"critic": None}, "PPO"),
        ("ppo", {"critic": "central"}, "MAPPO"),
        ("ppo", {"critic": "local", "agent": "entity"}, "IPPO+entity"),
        ("ddpg", {"critic": "central"}, "MADDPG"),
        ("qmix", {"mixer": "qplex"}, "QPLEX"),
    ],
)
def test_methods_have_their_papers_names(task, settings, name):
    assert method_name(task, settings) == name
