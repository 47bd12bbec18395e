import numpy as np
import pytest

from parl_apps.envs.contract import EnvSpec, Step
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_learner

TASK = find_task("qmix")
SPEC = EnvSpec("toy", "a toy", n_agents=3, obs_shape=(7,), n_actions=5, max_steps=9, state_size=6)


def make_agent(**settings):
    return make_learner(TASK, TASK.settings(**settings), SPEC)


def situation(agent, rng, n_slots=4000, available=1.0):
    obs = rng.standard_normal((n_slots, 3, 7), np.float32)
    step = Step(obs, None, rng.random((n_slots, 3, 5)) < available, None, None, None, None)
    return step, np.zeros((n_slots, 3, agent.behaviour.memory_size), np.float32)


def test_it_is_a_parl_triple():
    agent = make_agent()
    assert isinstance(agent, parl.Agent) and isinstance(agent.alg, parl.Algorithm)
    assert isinstance(agent.alg.model, parl.Model)


def test_first_weights_follow_the_seed_and_pytorchs_bounds():
    first, again, other = (make_agent(seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.alg.network.online.values, again.alg.network.online.values)
    assert not np.array_equal(first.alg.network.online.values, other.alg.network.online.values)
    for name in ("agent.rnn.weight_hh", "agent.rnn.bias_ih", "agent.fc2.weight"):
        assert 0.12 < np.abs(first.alg.network.online.named[name]).max() <= 0.125


@pytest.mark.parametrize("hypernet_layers", [1, 2])
def test_the_mixer_is_monotonic_and_heeds_the_state(hypernet_layers):
    mixer = make_agent(hypernet_layers=hypernet_layers).alg.model.mixer
    rng = np.random.default_rng(0)
    q = paddle.to_tensor(5 * rng.standard_normal((500, 3), np.float32), stop_gradient=False)
    state = paddle.to_tensor(3 * rng.standard_normal((500, 6), np.float32))
    mixer(q, state).sum().backward()
    assert q.grad.numpy().min() >= 0 and np.median(q.grad.numpy()) > 0.1
    assert not np.allclose(mixer(q, state).numpy(), mixer(q, -state).numpy())


def test_each_agent_explores_on_its_own_draw():
    agent, rng = make_agent(), np.random.default_rng(0)
    step, memory = situation(agent, rng)
    strayed = agent.sample(step, memory, rng, 0.5)[0] != agent.predict(step, memory)[0]
    assert strayed.mean() == pytest.approx(0.5 * 4 / 5, abs=0.02)
    assert (strayed[:, 0] & strayed[:, 1]).mean() == pytest.approx(0.4**2, abs=0.03)  # 0.32 on one team draw


def test_memory_sees_exploratory_steps_and_the_action_really_taken():
    agent, rng = make_agent(), np.random.default_rng(0)
    step, memory = situation(agent, rng, 50)
    action, explored = agent.sample(step, memory, rng, 1.0)
    assert np.array_equal(explored[..., :-1], agent.predict(step, memory)[1][..., :-1])
    assert explored[..., :-1].any() and np.array_equal(explored[..., -1], action + 1)


@pytest.mark.parametrize("exploration", [0.0, 1.0])
def test_only_available_actions_are_taken(exploration):
    agent, rng = make_agent(), np.random.default_rng(0)
    step, memory = situation(agent, rng, 500, available=0.3)
    action, _ = agent.sample(step, memory, rng, exploration)
    taken = np.take_along_axis(step.mask_ENA, action[..., None], axis=2)[..., 0]
    assert np.array_equal(taken, step.mask_ENA.any(axis=2))
