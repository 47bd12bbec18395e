"""Agents that differ, and rivals, through whole runs."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from parl_apps import api
from parl_apps.envs.lookup import describe
from parl_apps.envs.settings import GameSettings
from parl_apps.policies.load import open_policy
from parl_apps.runs.folder import read_config
from parl_apps.tasks.base.lookup import find_task, method_name
from parl_apps.training.train import train
from tests.tasks.probes import Clock, build, last_step_pays, random_batch

PAYMENTS = {
    "shared": lambda a, rng: [a.sum()] * len(a),
    "own": lambda a, rng: a - 0.5,
    "rounded": lambda a, rng: [0.1, np.float32(0.1), 0.3 - 0.2],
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


@pytest.mark.parametrize("pays", ["shared", "rounded"])
def test_agents_that_are_paid_alike_are_a_team(pays):
    assert api.evaluate("random", env=Table, env_args={"pays": pays}, episodes=3)["mean_length"] == 4


@pytest.mark.parametrize("pays", ["own", "zero sum"])
def test_the_first_difference_in_pay_asks_for_sides(pays):
    with pytest.raises(api.UserError, match=r"--sides team.*3 agents \(red_0, red_1, blue_0\)"):
        api.evaluate("random", env=Table, env_args={"pays": pays})


def test_an_agent_that_has_left_need_not_be_paid():
    class Leaving(Table):
        def step(self, actions):
            self.agents = self.agents[:2]
            return super().step(actions)

    assert api.evaluate("random", env=Leaving, env_args={"pays": "shared"}, episodes=3)["mean_length"] == 4


def test_the_table_speaks_only_of_a_known_game_s_own_class():
    class Rescored(BaseParallelWrapper):
        pass

    def sides(build):
        return dict(describe(GameSettings.parse({"env": build})).settled).get("sides")

    tag = type("Tag", (Table,), {"__module__": "mpe2.simple_tag.simple_tag"})
    arguments = ("own", "adversary_0,adversary_1,agent_0")
    assert sides(lambda: BaseParallelWrapper(tag(*arguments))) == ("adversary", "adversary", "agent")
    assert sides(lambda: Rescored(tag(*arguments))) is None
    assert sides(lambda: type("Mine", (tag,), {"__module__": "mine"})(*arguments)) is None


@pytest.mark.parametrize(
    ("package", "game", "sides"),
    [
        ("pygame", "pettingzoo:classic/rps-v2", "player_0 player_1"),
        ("pygame", "pettingzoo:sisl/pursuit-v6", "team"),
        ("mpe2", "pettingzoo:mpe2.simple_spread_v4", "team"),
        ("mpe2", "pettingzoo:mpe/simple_crypto-v3", "adversary agent agent"),
        ("mpe2", "pettingzoo:mpe2.simple_world_comm_v3", "adversary " * 4 + "agent agent"),
        ("lbforaging", "gym:lbforaging:Foraging-5x5-2p-1f-v3", "team"),
        ("rware", "gym:rware:rware-tiny-2ag-v2", "team"),
    ],
)
def test_common_games_have_their_sides(package, game, sides):
    pytest.importorskip(package)
    assert describe(GameSettings(env=game)).settled == (("sides", tuple(sides.split())),)


def test_the_user_has_the_last_word_on_sides():
    game = {"env": Table, "env_args": {"pays": "zero sum"}}
    assert describe(GameSettings.parse({**game, "sides": "all"})).side_N == ()
    assert describe(GameSettings.parse({**game, "sides": "a b a"})).groups == ((0, 2), (1,))
    with pytest.raises(api.UserError, match="3 agents"):
        describe(GameSettings.parse({**game, "sides": "a b"}))
    with pytest.raises(api.UserError, match="mean_return is all agents'"):
        GameSettings.parse({**game, "sides": "mean b b"})


def test_a_number_in_the_info_does_not_replace_a_side_s_score():
    class Telling(Table):
        def step(self, actions):
            return *super().step(actions)[:4], {"red_0": {"a_return": 99}}

    scores = api.evaluate("random", env=Telling, env_args={"pays": "rounded"}, sides="a a b", episodes=1)
    assert (scores["a_return"], scores["a_return_info"]) == (pytest.approx(0.4), 99)


def test_qmix_refuses_rivals_and_names_an_algorithm_for_them():
    with pytest.raises(api.UserError, match=r"rivals, red against blue.*`ppo --env"):
        train("qmix", env=Table, env_args={"pays": "zero sum"}, sides="red red blue")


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
    summary = train(task, output=tmp_path, env_args=arguments, sides="left right", **SMALL, **values)
    assert read_config(tmp_path / "config.yaml")[1]["sides"] in (["left", "right"], ("left", "right"))
    assert summary["best_env_steps"] == summary["env_steps"]
    assert summary["final"]["left_return"] == pytest.approx(-summary["final"]["right_return"])
    actions = api.load_policy(tmp_path).act(np.ones((2, 1)))
    assert (actions > 0.9).all()
    if values is not DDPG:
        exported = api.paddle.jit.load(str(api.export(tmp_path) / "policy"))
        inputs = api.paddle.to_tensor(np.float32([[1, 1, 0], [1, 0, 1]] if task == "ppo" else [[1], [1]]))
        np.testing.assert_allclose(exported(inputs).numpy(), actions, atol=1e-5)


def test_a_run_that_stops_to_ask_goes_on_as_the_team_that_it_was(tmp_path):
    class Souring(Table):
        """Each copy pays its agents alike for its first 30 steps."""

        played = 0

        def step(self, actions):
            self.played += 1
            self._pays = PAYMENTS["own" if self.played > 30 else "shared"]
            return super().step(actions)

    values = SMALL | {"env": Souring, "env_args": {"pays": "shared"}, "minibatches": 1, "steps": 400}
    with pytest.raises(api.UserError, match=r"go on with: resume \S+ --sides team"):
        train("ppo", output=tmp_path, **values)
    with pytest.raises(api.UserError, match="start a new run"):
        api.resume(tmp_path, sides="a a b")
    assert api.resume(tmp_path, sides="team")["env_steps"] >= 400
    assert api.evaluate(tmp_path, episodes=10)["mean_length"] == 4
    assert (
        open_policy(tmp_path, {"env": f"python:{__name__}:Table", "env_args": {"pays": "own"}}).game.sides
        == ()
    )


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
