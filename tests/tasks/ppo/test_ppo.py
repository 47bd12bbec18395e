"""PPO's parts against answers known on paper, and small games that need each of them."""

import math
from dataclasses import replace

import numpy as np
import pytest

from parl_apps.api import paddle
from parl_apps.config.presets import shipped_presets
from parl_apps.nets.categorical import categorical
from parl_apps.nets.losses import clipped_loss, value_loss
from parl_apps.nets.moments import Moments
from parl_apps.nets.returns import advantages
from parl_apps.replay.sequences import Sequences
from parl_apps.rollout.collector import Collector
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.ppo.model import gaussian
from parl_apps.training.chosen import chosen_values
from tests.tasks.probes import Clock, build, last_step_pays

TASK = find_task("ppo")
T = lambda values: paddle.to_tensor(np.float32(values))  # noqa: E731


def trained(env, n_rounds, noise=0.0, **values):
    small = {
        "hidden_sizes": "16",
        "lr": 0.01,
        "optimizer": "adam",
        "gamma": 0.5,
        "minibatches": 1,
        "epochs": 3,
    }
    agent, rng = build(TASK, env.spec, **small | values, envs_per_actor=env.n_slots), np.random.default_rng(0)
    collector, reports = Collector(env, env.n_slots, agent.behaviour.memory_size), []
    for _ in range(n_rounds):
        agent.absorb(collector.collect(lambda *seen: agent.behaviour.act(*seen, rng, 1.0), 14, rng, noise)[0])
        reports.append(agent.update(0, rng))
    return agent, reports


def greedy_rewards(agent, env):
    step, rewards = env.first_step(), []
    memory = np.zeros((env.n_slots, env.spec.n_agents, agent.behaviour.memory_size), "f")
    while not step.done_E[0]:
        action, memory = agent.predict(step, memory)
        step = env.step(action)
        rewards.append(step.reward_EN)
    return np.sum(rewards, axis=0)


@pytest.mark.parametrize(("terminated", "last"), [(True, 2 - 20), (False, 2 + 0.5 * 40 - 20)])
def test_advantages_tell_a_time_limit_from_an_end(terminated, last):
    """Two steps, the closing row, and the next episode's first step."""
    reward, value = np.float32([1, 2, 99, 4]), np.float32([10, 20, 40, 6, 8])
    known, ended = np.array([1, 1, 0, 1], bool), np.array([0, 0, terminated, 0, 0], bool)
    found = advantages(
        reward[:, None, None], value[:, None, None], known[:, None], ended[:, None], gamma=0.5, gae_lambda=0.8
    )
    assert found.ravel() == pytest.approx([1 + 0.5 * 20 - 10 + 0.4 * last, last, 0, 4 + 0.5 * 8 - 6])


def test_clipping_stops_only_the_gains():
    ratio = T([1.5, 1.5, 0.5, 0.5, 1.1, 9])
    ratio.stop_gradient = False
    share = T([0.2] * 5 + [0])
    loss = clipped_loss(ratio, T([1, -1, 1, -1, 2, -5]), share, clip_range=0.2)
    assert float(loss) == pytest.approx(-(1.2 - 1.5 + 0.5 - 0.8 + 2.2) / 5)
    assert paddle.grad(loss, ratio)[0].numpy() == pytest.approx([0, 0.2, -0.2, 0, -0.4, 0])


def test_the_value_loss_on_paper():
    value, old, target = T([[1], [0]]), T([[0], [0]]), T([[1], [30]])
    assert float(value_loss(value, old, target, clip_range=None)) == pytest.approx(450 / 2)
    assert float(value_loss(value, old, target, clip_range=0.2)) == pytest.approx((0.32 + 10 * 25) / 2)
    with pytest.raises(ValueError, match="single shape"):
        value_loss(value, old, target[:, 0], clip_range=None)


def test_the_distributions_count_only_what_is_available():
    log_prob, entropy = categorical(T([[0, 50, math.log(3)]]), T([[1, 0, 1]]), T([[0, 0, 1]]))
    assert log_prob.item() == pytest.approx(math.log(0.75))
    assert entropy.item() == pytest.approx(-0.25 * math.log(0.25) - 0.75 * math.log(0.75))
    log_prob, entropy = gaussian(T([[1, 0]]), T([math.log(2), 7]), T([[1, 0]]), T([[5, 9]]))
    assert log_prob.item() == pytest.approx(-2 - math.log(2 * math.tau**0.5))
    assert entropy.item() == pytest.approx(math.log(2 * (math.tau * math.e) ** 0.5))


def test_sequences_end_at_their_last_wanted_row_and_pack_longest_first():
    starts = np.array([[0, 0], [0, 0], [1, 0], [0, 0]], bool)
    wanted = np.array([[0, 1], [0, 0], [1, 1], [0, 0]], bool)
    packed = Sequences.cut(starts, wanted, 4).packed()
    assert (packed.row_R.tolist(), packed.first_row_T.tolist()) == ([1, 4, 3, 5], [0, 2, 3, 4])


def test_moments_are_those_of_all_that_was_seen():
    x, moments = np.random.default_rng(0).normal(5, 3, (50, 2)).astype("f"), Moments(2, least_std=0)
    for part in (x[:7], x[:0], x[7:]):
        moments.observe(part)
    np.testing.assert_allclose(moments.applied(x), (x - x.mean(0)) / x.std(0), atol=1e-5)


@pytest.mark.parametrize("bounds", [None, ((0.0, -3.0), (1.0, 5.0))], ids=["discrete", "continuous"])
@pytest.mark.parametrize(
    "values",
    [{}, {"recurrent": False, "normalize_obs": True}, {"layer_norm": True, "chunk_length": 2}],
    ids=["recurrent", "normalised", "chunks"],
)
def test_the_learner_begins_each_round_with_the_very_policy_that_acted(bounds, values):
    env = Clock(last_step_pays, bounds=bounds, n_agents=3, forbidden=1)
    env.spec = replace(env.spec, kind_N=(0, 1, 0))
    _, reports = trained(env, 3, 0.3, epochs=1, obs_last_action=True, lr=0.05, **values)
    assert [report["train_kl"] for report in reports] == pytest.approx([0] * 3, abs=1e-6)
    assert all(report["train_clipped_share"] == 0 for report in reports)


def test_actions_are_drawn_by_their_probabilities():
    agent = build(TASK, Clock(last_step_pays).spec)
    logit, mask = (
        np.tile(np.log([1, 9, 3], dtype="f"), (4000, 1, 1)),
        np.tile([True, False, True], (4000, 1, 1)),
    )
    action, _, extras = agent.behaviour._choose(logit, mask, np.random.default_rng(0))
    assert np.bincount(action.ravel()) / 4000 == pytest.approx([0.25, 0, 0.75], abs=0.02)
    np.testing.assert_allclose(np.exp(extras["log_prob"]), np.where(action, 0.75, 0.25), rtol=1e-5)


@pytest.mark.parametrize("continuing", [True, False])
def test_a_time_limit_is_an_ending_only_if_asked(continuing):
    def critic_after(cut_short):
        agent = trained(Clock(last_step_pays, cut_short=cut_short), 1, continuing_episode=continuing)[0]
        return agent.model.critic.parameters()[0].numpy()

    assert np.array_equal(critic_after(True), critic_after(False)) != continuing


@pytest.mark.parametrize(("cut_short", "first_value"), [(False, 0.25), (True, 0.25 / (1 - 0.125))])
@pytest.mark.parametrize("critic", ["central", "local"])
def test_the_last_reward_reaches_the_first_value(critic, cut_short, first_value):
    env = Clock(last_step_pays, n_agents=2, cut_short=cut_short)
    agent, reports = trained(
        env, 25, critic=critic, recurrent=False, lr_decay=0.02, lr=0.02, optimizer="soap", gae_lambda=0
    )
    model, step = agent.model.critic, env.first_step()
    own = agent.behaviour.inputs(step.obs_ENO[:1], np.zeros((1, 2, 0), "f"))
    shared = np.tile(step.obs_ENO[0].ravel(), (2, 1))[:, : model.n_shared]
    mean, std = model.returns.mean_and_std()
    value = mean + std * model.networks[0](T(np.hstack([shared, own])), None)[0].numpy()[:, 0]
    assert value == pytest.approx([first_value] * 2, abs=0.012)
    assert reports[-1]["train_explained_variance"] > 0.99


class Cue(Clock):
    """Shows at first, and only then, which of two actions the last step pays for."""

    n_slots = 32

    def __init__(self):
        self.cue_E1 = np.arange(self.n_slots)[:, None] % 2
        super().__init__(lambda clock, action: (clock == 2) * (action == self.cue_E1))

    def _now(self, reward_EN=0.0):
        step = super()._now(reward_EN)
        step.obs_ENO[..., 0] *= 2 * self.cue_E1 - 1
        return step


def test_only_a_recurrent_policy_remembers():
    scores = [
        greedy_rewards(trained(Cue(), 12, recurrent=r, gamma=0.9)[0], Cue()).mean() for r in (True, False)
    ]
    assert scores == [1, 0.5]


def test_continuous_actions_reach_each_agents_own_place():
    env = Clock(
        lambda clock, action: -np.abs(action[..., 0] - [3.5, 4.5]), bounds=((3.0,), (5.0,)), n_agents=2
    )
    agent, _ = trained(env, 25, recurrent=False, gamma=0, lr=5e-3)
    assert (greedy_rewards(agent, env) / 3 > -0.12).all()


def test_an_agent_with_no_choice_teaches_the_policy_nothing():
    class SecondIsDead(Clock):
        def _now(self, reward_EN=0.0):
            step = super()._now(reward_EN)
            step.mask_ENA[:, 1, 1:] = False
            return step

    env = SecondIsDead(lambda clock, action: action[:, :1], n_agents=2)
    env.spec = replace(env.spec, kind_N=(0, 1))
    agent, reports = trained(env, 2, epochs=1)
    assert [actor.optimizer.steps for actor in agent.alg.actors] == [2, 0]
    assert reports[0]["train_entropy"] == pytest.approx(math.log(3), abs=1e-3)


def test_no_game_s_preset_shows_through_the_published_settings():
    published = chosen_values(TASK, "ppo-mappo", {}).values.keys() | {"final_episodes", "success_threshold"}
    for name in shipped_presets():
        if name.startswith("ppo") and "certifiable" not in name:
            assert chosen_values(TASK, name, {}).values.keys() <= published, name
