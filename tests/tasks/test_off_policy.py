"""What DQN and DDPG must both do."""

import numpy as np
import pytest

from parl_apps.errors import UserError
from parl_apps.nets.weights import load_weights, weights_of
from parl_apps.rollout.collector import Collector
from parl_apps.tasks.base.lookup import find_task
from tests.tasks.probes import PICTURES, Clock, build, last_step_pays, random_batch

DQN, DDPG = find_task("dqn"), find_task("ddpg")
DISCRETE = Clock(last_step_pays).spec
CONTINUOUS = Clock(last_step_pays, bounds=((-1, -1), (1, 1))).spec
every_kind = pytest.mark.parametrize(
    ("task", "spec", "values"),
    [
        pytest.param(DQN, DISCRETE, {"dueling": True, "update_target_interval": 2}, id="dqn"),
        pytest.param(DQN, PICTURES, {"update_target_interval": 2}, id="cnn"),
        pytest.param(DDPG, CONTINUOUS, {}, id="ddpg"),
        pytest.param(DDPG, CONTINUOUS, {"td3": True}, id="td3"),
    ],
)


def learn(agent, spec, seed):
    rng = np.random.default_rng(seed)
    return [
        agent.learn(random_batch(spec, rng, 8).as_network_input(agent.settings.obs_noise, rng), rng)
        for _ in range(3)
    ]


def assert_targets_equal_the_model(agent):
    np.testing.assert_equal(weights_of(agent.alg.target_model), weights_of(agent.alg.model))


@every_kind
def test_learning_goes_on_bit_for_bit_after_a_restore(task, spec, values):
    original, restored = (build(task, spec, seed=seed, obs_noise=0.1, **values) for seed in (0, 1))
    learn(original, spec, 0)
    snapshot = original.copied_snapshot()
    expected = learn(original, spec, 1)
    restored.restore(snapshot)
    assert learn(restored, spec, 1) == expected
    assert restored.alg.target_update_count == original.alg.target_update_count >= 3
    np.testing.assert_equal(weights_of(restored.alg.model), weights_of(original.alg.model))


@every_kind
def test_first_weights_follow_the_seed_and_the_targets_start_from_them(task, spec, values):
    first, again, other = (build(task, spec, seed=seed, **values) for seed in (3, 3, 4))
    np.testing.assert_equal(again.alg.snapshot(), first.alg.snapshot())
    theirs = weights_of(other.alg.model)
    assert all((array != theirs[name]).any() for name, array in weights_of(first.alg.model).items())
    assert_targets_equal_the_model(first)


@every_kind
def test_loaded_weights_are_learned_on_from(task, spec, values):
    source, agent = (build(task, spec, seed=seed, **values) for seed in (0, 1))
    load_weights(agent.alg.model, weights_of(source.alg.model))
    agent.adopt_weights()
    assert_targets_equal_the_model(agent)
    assert learn(agent, spec, 0) == learn(source, spec, 0)


@every_kind
@pytest.mark.parametrize("change", [{"grad_clip": 1e-3}, {"lr": 0.01}], ids=str)
def test_settings_change_what_is_learned(task, spec, values, change):
    assert learn(build(task, spec, **values, **change), spec, 0) != learn(
        build(task, spec, **values), spec, 0
    )


def test_a_replay_learner_is_given_its_batches_under_the_noise():
    env, rng, seen = Clock(last_step_pays), np.random.default_rng(0), []
    agent = build(DQN, env.spec, obs_noise=50, envs_per_actor=env.n_slots)
    agent.learn = lambda batch, rng: seen.extend([batch.obs_BO.std(), batch.next_obs_BO.std()])
    agent.try_update(
        Collector(env, env.n_slots, 0).collect(lambda *s: agent.behaviour.act(*s, rng, 1), 8, rng)[0], rng
    )
    assert seen == pytest.approx([50, 50], rel=0.15)


def test_the_buffer_can_always_hold_the_warm_up():
    env = Clock(last_step_pays, length=1)
    replay = build(DQN, env.spec, replay_buffer_size=64, memory_warmup_size=64).replay
    stay = np.zeros((env.n_slots, 1), int)
    replay.add(
        Collector(env, env.n_slots, 0).collect(lambda _, m: (stay, m, {}), 99, np.random.default_rng(0))[0]
    )
    assert len(replay) >= 64


@pytest.mark.parametrize("sizes", ["", "0", "64,1e6", "8 " * 17])
def test_impossible_networks_are_refused(sizes):
    with pytest.raises(UserError, match="hidden_sizes"):
        DQN.settings.parse({"hidden_sizes": sizes})
