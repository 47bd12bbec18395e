"""Messages, HAPPO and MAT, on games whose answers are known on paper."""

from dataclasses import replace

import numpy as np
import pytest

from parl_apps import api
from parl_apps.api import UserError, nets, paddle
from parl_apps.envs.contract import Entities, EnvSpec, Step
from parl_apps.experiments.sweep_file import read_sweep
from parl_apps.policies.load import open_policy
from parl_apps.rollout.collector import Collector
from parl_apps.tasks.base.contract import opening_step
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_behaviour, make_learner
from parl_apps.tasks.base.talking import Hearing
from parl_apps.training.launch import Launch
from parl_apps.training.plan import Plan
from parl_apps.training.resume import resume
from parl_apps.training.train import train
from tests.report.viewed import take_of, untrained
from tests.short_runs import SHORT, what_was_learned
from tests.tasks.probes import BATTLE, Clock, scores

SMALL = {
    "qmix": {"rnn_hidden_dim": 16, "mixer": "vdn", "env_steps_per_update": 64, "td_lambda": 0},
    "ppo": {"hidden_sizes": 16, "minibatches": 1, "epochs": 3, "recurrent": False},
}


class Signpost:
    """The first agent sees which of three doors pays, at the first of `length` steps. The second opens one
    at the last, and sees nothing. In silence it wins a third of the games, whatever either does."""

    n_slots = 32

    def __init__(self, length):
        self.spec = EnvSpec("signpost", "Signpost", 2, (3,), 3, length, state_size=3)
        self._rng, (self._door_E, self._clock_E) = np.random.default_rng(0), np.zeros((2, self.n_slots), int)

    def _now(self, reward_E):
        state_ES = np.eye(3, dtype="f")[self._door_E]
        obs_ENO = np.stack([state_ES * (self._clock_E == 0)[:, None], 0 * state_ES], axis=1)
        no_E, reward_EN = np.zeros(self.n_slots, bool), np.float32([reward_E] * 2).T
        over_E = self._clock_E >= self.spec.max_steps
        return Step(obs_ENO, state_ES, np.ones(obs_ENO.shape, bool), reward_EN, over_E, no_E, no_E)

    def reset(self, which_E, seed_E=None):
        self._clock_E[which_E], self._door_E[which_E] = 0, self._rng.integers(3, size=which_E.sum())
        return self._now(0 * self._door_E)

    def step(self, action_EN):
        self._clock_E += 1
        return self._now((action_EN[:, 1] == self._door_E) & (self._clock_E == self.spec.max_steps))


def learner_for(task_name, spec, **values):
    task = find_task(task_name)
    return make_learner(task, task.settings.parse(SMALL[task_name] | {"lr": 0.02} | values), spec)


def trained(task_name, game, n_rounds, **values):
    agent = learner_for(task_name, game.spec, envs_per_actor=game.n_slots, **values)
    collector, rng = Collector(game, game.n_slots, agent.behaviour.memory_size), np.random.default_rng(0)
    for number in range(n_rounds):
        agent.absorb(collector.collect(lambda *seen: agent.behaviour.act(*seen, rng, 1.0), 12, rng)[0])
        while agent.update(12 * game.n_slots * number, rng) is not None:
            pass
    return agent


def no_memory(behaviour, step):
    return np.zeros((*step.mask_ENA.shape[:2], behaviour.memory_size), "f")


def greedy_return(agent, game):
    step, total = game.reset(np.ones(game.n_slots, bool), None), 0
    memory = no_memory(agent.behaviour, step)
    while not step.done_E[0]:
        action, memory = agent.predict(step, memory)
        total += (step := game.step(action)).reward_EN.mean()
    return total


@pytest.mark.parametrize(
    ("task", "length", "values"),
    [
        ("qmix", 2, {"messages": "after"}),
        ("qmix", 2, {"messages": "inside"}),
        ("ppo", 2, {"messages": "inside", "recurrent": True}),
        ("ppo", 1, {"messages": "before", "team_method": "happo", "share_weights": False}),
        ("ppo", 1, {"team_method": "mat"}),
    ],
)
def test_a_game_that_silence_cannot_win(task, length, values):
    game = Signpost(length)
    assert greedy_return(trained(task, game, 14, **values), game) == 1


def test_the_guard_of_distress_call_must_be_told_where_to_go():
    """Until the raider is in reach it sees the same in every battle, so all that it can follow is one plan.
    The heuristic, which is shown the raider, always wins."""
    battles, rng = api.VectorEnv("battle:distress_call", 16), np.random.default_rng(0)
    for plan in ([2] * 14, [4] * 14, [5] * 14, rng.integers(1, 6, 14)):
        (obs, info), has_met, won = battles.reset(seed=0), np.zeros(16, bool), np.zeros(16, bool)
        for move in plan:
            has_met |= (can_attack := info["action_mask"][:, 0, 6] > 0)
            assert len(np.unique(obs[~has_met, 0], axis=0)) == 1
            action = np.ones((16, 4), int)
            action[:, 0] = np.where(can_attack, 6, np.where(info["action_mask"][:, 0, move], move, 1))
            obs, _, terminated, _, info = battles.step(action)
            won |= terminated
        assert won.mean() < 0.75
    assert api.evaluate("heuristic", env="battle:distress_call", episodes=16)["win_rate"] == 1


def test_who_hears_whom():
    """The third agent is dead. The first sees the second at half its sight, and is not seen."""
    spec = EnvSpec("toy", "a toy", 3, (8,), 2, 9, entities=Entities(1, 1, 3, 2, 1))
    obs, mask = np.zeros((1, 3, 8), "f"), np.array([[[1, 1], [1, 1], [1, 0]]], bool)
    obs[0, 0, 4:6] = 1, 0.5
    assert Hearing(spec, None)(obs, mask).tolist() == [[1, 1, 0]] * 3
    assert Hearing(spec, 0.5)(obs, mask).tolist() == [[1, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert Hearing(spec, 0.4)(obs, mask)[0].tolist() == [1, 0, 0]
    rivals = replace(spec, side_N=("red", "blue", "red"))
    assert Hearing(rivals, None)(obs, mask | True).tolist() == [[1, 0, 1], [0, 1, 0], [1, 0, 1]]


@pytest.mark.parametrize("task", ["qmix", "ppo"])
@pytest.mark.parametrize("agent", ["flat", "entity"])
@pytest.mark.parametrize("where", ["before", "after", "inside"])
def test_the_living_are_heard_and_the_dead_are_not(task, agent, where):
    kind, rng = find_task(task), np.random.default_rng(0)
    behaviour = make_behaviour(kind, kind.settings.parse({"messages": where, "agent": agent}), BATTLE)
    step = opening_step(BATTLE, rng.random((1, 3, 101), "f"))
    step.mask_ENA[0, 2, 1:] = False

    def first_agents_scores(changed):
        obs = step.obs_ENO.copy()
        obs[0, changed, :80] = 0
        return scores(behaviour, replace(step, obs_ENO=obs), no_memory(behaviour, step))[0].tolist()

    assert first_agents_scores([]) == first_agents_scores([2]) != first_agents_scores([1])


class OwnTalker(api.parl.Model):
    hidden_size = 0

    def __init__(self, spec):
        super().__init__()
        self.first, self.messages = nets.Linear(spec.input_size, 8), nets.Messages(8)
        self.last = nets.Linear(8, spec.n_actions)

    def forward(self, inputs, hidden, hears_BN):
        return self.last(self.messages(self.first(inputs), hears_BN)), hidden


@pytest.mark.parametrize("task", ["qmix", "ppo"])
def test_a_users_network_may_ask_who_hears_whom(task):
    flags = {"model": OwnTalker, "message_range": 0.5, "envs_per_actor": 2, "round_steps": 8}
    assert "message_range" not in Plan.new(task, None, flags).idle


@pytest.mark.parametrize("share_weights", [False, True])
def test_happo_weighs_each_turn_by_the_ratios_of_those_before(share_weights):
    game, turns = Clock(lambda _, action: action.sum(1, keepdims=True), 1, n_agents=3), []
    values = {"team_method": "happo", "share_weights": share_weights, "epochs": 1, "optimizer": "adam"}
    agent, rng = learner_for("ppo", game.spec, **values), np.random.default_rng(0)
    collector = Collector(game, game.n_slots, 0)
    trajectory = collector.collect(lambda *seen: agent.behaviour.act(*seen, rng, 1.0), 8, rng)[0]
    step, stock = game.first_step(), agent.alg.learn

    def chances_NA():
        powers = np.exp(scores(agent.behaviour, step, no_memory(agent.behaviour, step))[:3])
        return powers / powers.sum(axis=1, keepdims=True)

    def learn(batch):
        before, metrics = chances_NA(), stock(batch)
        n = int(batch.array("input_BI")[0, -3:].argmax())
        turns.append((n, batch.array("advantage_B"), (chances_NA() / before)[n]))
        return metrics

    agent.alg.learn = learn
    agent.learn(trajectory, rng)
    assert sorted(n for n, _, _ in turns) == [0, 1, 2]
    action_RN = trajectory.action_TEN[~trajectory.closing_TE]
    paid_R = action_RN.sum(axis=1)
    expected_R = (paid_R - paid_R.mean()) / paid_R.std()
    for n, advantage_B, ratio_A in turns:
        assert np.sort(advantage_B) == pytest.approx(np.sort(expected_R), abs=1e-3)
        assert abs(ratio_A - 1).max() > 0.02
        expected_R = expected_R * ratio_A[action_RN[:, n]]


@pytest.mark.parametrize("bounds", [None, ((0, 0), (1, 4))])
def test_mat_learns_from_the_very_chances_that_it_acted_with(bounds):
    """It acts agent by agent, and learns in one pass. Each agent must see earlier choices, and no others."""
    game, rng = Clock(lambda clock, _: clock, bounds=bounds, n_agents=3), np.random.default_rng(0)
    agent = learner_for("ppo", game.spec, team_method="mat", epochs=1, mat_heads=2, obs_last_action=True)
    for parameter in agent.model.parameters():
        parameter.set_value(0.4 * rng.standard_normal(parameter.shape, "f"))
    collector = Collector(game, game.n_slots, agent.behaviour.memory_size)
    trajectory = collector.collect(lambda *seen: agent.behaviour.act(*seen, rng, 1.0), 8, rng)[0]
    assert agent.learn(trajectory, rng)["train_kl"] < 1e-7

    code, actions = paddle.to_tensor(rng.standard_normal((3, 16), "f")), np.zeros((1, 3, game.spec.n_actions))
    before = agent.model.actor.decode(code, actions).numpy()
    actions[0, 1, 0] = 1
    assert (agent.model.actor.decode(code, actions).numpy() != before).any(axis=1).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("task", "values"),
    [
        ("qmix", {"messages": "inside", "message_range": 1, "prioritised_replay": True}),
        ("ppo", {"team_method": "happo", "recurrent": True, "messages": "before"}),
        ("ppo", {"team_method": "mat"}),
    ],
)
def test_a_run_resumes_bit_for_bit_and_exports_what_it_plays(task, values, tmp_path):
    values = SHORT[task] | {"round_steps": 25, "test_steps": 200, "optimizer": "adam"} | values
    values |= {"steps": 350, "max_episode_steps": 12}
    train(task, output=tmp_path / "whole", **values)

    def stop(row):
        if row["env_steps"] > 150:
            assert row["env_steps"] < 300 and row["updates"] > 1
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(task, output=tmp_path / "run", launch=Launch(callback=stop), **values)
    assert not (tmp_path / "run" / "summary.json").exists()
    resume(tmp_path / "run")
    assert what_was_learned(tmp_path / "run") == what_was_learned(tmp_path / "whole")
    with pytest.raises(UserError, match="only the stock qmix agent"):
        api.export(tmp_path / "run", format="pymarl")
    if values.get("team_method") == "mat":
        with pytest.raises(UserError, match="load_policy"):
            api.export(tmp_path / "run")
        return
    behaviour = open_policy(tmp_path / "run", {}).behaviour()
    step = opening_step(Plan.new(task, None, values).spec, np.random.default_rng(0).random((1, 3, 30), "f"))
    step.mask_ENA[0, 2, 1:], step.obs_ENO[..., [19, 24]] = False, 1
    inputs = np.hstack([step.obs_ENO[0], np.zeros((3, 9 * (task == "qmix"))), np.eye(3)])
    given = (paddle.to_tensor(x, "float32") for x in (inputs, np.zeros((3, 16)), [[1, 1, 0]] * 3))
    exported = paddle.jit.load(str(api.export(tmp_path / "run") / "policy"))(*given)[0].numpy()
    np.testing.assert_allclose(exported, scores(behaviour, step, no_memory(behaviour, step)), atol=1e-4)


def test_a_sweep_takes_happo_and_mat_by_name(tmp_path):
    (file := tmp_path / "plan.yaml").write_text("algorithms: [happo, mat]\ngames: [battle:3m]")
    happo, mat = (Plan.new(cell.task, None, cell.flags).settings for cell in read_sweep(file)[0])
    assert (happo.team_method, happo.share_weights, mat.team_method) == ("happo", False, "mat")


@pytest.mark.parametrize(
    ("task", "flags", "reason"),
    [
        ("ppo", {"messages": "inside"}, "needs a GRU"),
        ("ppo", {"messages": "after", "recurrent": True, "team_method": "happo"}, "the same weights"),
        ("ppo", {"messages": "after", "env": "gym:CartPole-v1"}, "nobody has a teammate"),
        ("ppo", {"team_method": "mat", "env": "gym:CartPole-v1"}, "is for teams"),
        ("ppo", {"team_method": "mat", "mat_heads": 3}, "must divide"),
        ("ppo", {"messages": "after", "message_range": 1, "env": "tennis"}, "list of units"),
        ("qmix", {"messages": "after", "message_heads": 3}, "must divide"),
        ("qmix", {"messages": "after", "model": OwnTalker}, "into your --model"),
    ],
)
def test_what_cannot_work_is_refused(task, flags, reason):
    with pytest.raises(UserError, match=reason):
        Plan.new(task, None, flags)


@pytest.mark.parametrize(
    ("task", "values"),
    [
        ("qmix", {"messages": "inside"}),
        ("ppo", {"team_method": "happo", "share_weights": False, "messages": "after", "recurrent": False}),
        ("ppo", {"team_method": "mat"}),
    ],
)
def test_a_team_is_viewed_in_a_battle_against_itself(task, values, tmp_path):
    learner = untrained(file := tmp_path / "p.safetensors", task, "battle:3m", **values)
    game = {"opponent": file, "episodes": 1, "max_episode_steps": 3}
    take = take_of(api.replay(file, output=tmp_path / "a.html", **game))
    assert api.load_policy(file).act(take["obs"][0], take["mask"][0]).tolist() == take["action"][0].tolist()
    if "messages" in values:
        assert [name for name, _ in take["metrics"]] == ["attention"]
        np.testing.assert_allclose(take["metric:attention"].reshape(-1, 3).sum(axis=1), 1, atol=1e-3)
    else:
        inputs = paddle.to_tensor(np.hstack([take["obs"][0], np.eye(3)]), "float32")
        value_N1 = learner.model.critic(learner.model.actor.encode(inputs)).numpy()
        np.testing.assert_allclose(take["part"][0], value_N1[:, 0], rtol=1e-3)
