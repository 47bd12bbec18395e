from dataclasses import replace

import numpy as np
import pytest

from parl_apps.nets.batch import Batch
from parl_apps.nets.weights import weights_of
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.dqn.algorithm import DQN
from parl_apps.tasks.dqn.loss import td_loss
from parl_apps.tasks.dqn.model import QNetwork
from parl_apps.tasks.dqn.settings import DQNSettings
from tests.tasks.probes import PICTURES, Clock, build, last_step_pays, random_batch, trained

TASK = find_task("dqn")
SPEC = Clock(last_step_pays).spec


def network(hidden_sizes=(16, 8), dueling=False):
    return QNetwork(
        SPEC.obs_shape, SPEC.n_actions, hidden_sizes, dueling=dueling, rng=np.random.default_rng(0)
    )


def first_values(agent, env):
    return agent.behaviour.scores_alone(env.first_step().obs_ENO[0], env.spec)[0]


@pytest.mark.parametrize(("double_q", "expected"), [(False, [11, 2]), (True, [6, 2])])
def test_the_target_takes_the_best_available_action_of_the_choosing_network(double_q, expected):
    algorithm = build(TASK, SPEC, double_q=double_q).alg
    for weights, values in ((algorithm.network.online, [2, 1, 3]), (algorithm.network.target, [10, 20, 30])):
        weights.values[:] = 0
        weights.named["layers.2.bias"][:] = values
    batch = Batch(**vars(random_batch(SPEC, np.random.default_rng(0), 2)))
    batch.reward_B, batch.discount_B = np.array([1, 2]), np.array([0.5, 0])
    batch.next_mask_BA = np.array([[1, 1, 0], [0, 0, 0]])
    assert algorithm.values(batch).target_B.tolist() == expected


def test_the_losses_on_paper():
    q_B, target_B, weight_B = paddle.to_tensor([0.5, -3.0]), paddle.zeros([2]), paddle.to_tensor([2.0, 1])
    assert float(td_loss(q_B, target_B, weight_B, huber=False)) == (2 * 0.25 + 9) / 2
    assert float(td_loss(q_B, target_B, weight_B, huber=True)) == (2 * 0.125 + 2.5) / 2
    with pytest.raises(ValueError, match="shape"):
        td_loss(q_B.unsqueeze(1), target_B, weight_B, huber=False)


def test_the_duelling_head_adds_the_value_to_centred_advantages():
    assert network(dueling=True).head(paddle.to_tensor([[1.0, 2, 6, 10]])).numpy()[0] == pytest.approx(
        [8, 9, 13]
    )


def test_pixel_games_get_the_nature_network():
    model = build(TASK, replace(PICTURES, obs_shape=(4, 84, 84)), hidden_sizes=(512,)).behaviour.model
    shapes = [array.shape for name, array in weights_of(model).items() if name.endswith("weight")]
    assert shapes == [(32, 4, 8, 8), (64, 32, 4, 4), (64, 64, 3, 3), (3136, 512), (512, 3)]


@pytest.mark.parametrize("stock", ["DQN", "DDQN"])
def test_without_its_extras_it_learns_what_parl_does(stock):
    theirs = getattr(parl.algorithms, stock)(network(), gamma=0.9, lr=0.01)
    ours = DQN(network(), DQNSettings(lr=0.01, loss="mse", grad_clip=None, double_q=stock == "DDQN"), SPEC)
    rng = np.random.default_rng(0)
    for _ in range(8):
        batch = random_batch(SPEC, rng)
        terminal_B = (batch.discount_B == 0).astype("f")
        fed = (
            batch.obs_BO,
            batch.action_B[:, None],
            batch.reward_B[:, None],
            batch.next_obs_BO,
            terminal_B[:, None],
        )
        loss = theirs.learn(*map(paddle.to_tensor, fed))
        assert ours.learn(Batch(**vars(batch)))["train_loss"] == pytest.approx(float(loss), rel=1e-4)


class Table(parl.Model):
    def __init__(self, spec):
        super().__init__()
        self.table = paddle.nn.Linear(spec.obs_shape[0], 3)

    def forward(self, obs):
        return self.table(obs)


def test_a_model_of_the_users_own_learns():
    env, model = Clock(last_step_pays), "tests.tasks.dqn.test_dqn:Table"
    agent = trained(TASK, env, n_rounds=5, model=model, lr=0.05, update_target_interval=25)
    assert first_values(agent, env) == pytest.approx([0.5**2] * 3, abs=0.03)


def test_the_target_network_is_copied_on_schedule_and_only_then():
    agent, rng = build(TASK, SPEC, update_target_interval=3), np.random.default_rng(0)
    copied = []
    for _ in range(6):
        agent.learn(random_batch(SPEC, rng), rng)
        copied.append(np.array_equal(agent.alg.network.target.values, agent.alg.network.online.values))
    assert copied == [False, False, True] * 2


@pytest.mark.parametrize("exploration", [0.0, 0.4, 1.0])
def test_exploration_is_uniform_over_the_available_actions(exploration):
    env = Clock(last_step_pays, n_agents=500, forbidden=1)
    agent, step = build(TASK, env.spec), env.first_step()
    greedy_EN, _ = agent.predict(step, None)
    action_EN, _ = agent.sample(step, None, np.random.default_rng(0), exploration)
    assert action_EN.shape == greedy_EN.shape == (8, 500) and 1 not in action_EN
    assert (action_EN != greedy_EN).mean() == pytest.approx(exploration / 2, abs=0.03)


def test_exploration_falls_in_a_line_to_its_floor():
    settings = DQNSettings(exploration_start=0.9, min_exploration=0.1, exploration_steps=100)
    assert [settings.exploration(steps, 0) for steps in (0, 50, 100, 999)] == pytest.approx(
        [0.9, 0.5, 0.1, 0.1]
    )


def test_the_customary_names_are_settings():
    settings = DQNSettings.parse({"ENV_STEPS_PER_UPDATE": "5", "BUFFER_SIZE": "2e4", "LR": "1e-3", "b": "32"})
    assert (settings.env_steps_per_update, settings.replay_buffer_size) == (5, 20_000)
    assert (settings.lr, settings.batch_size) == (1e-3, 32)


def test_games_that_do_not_fit_are_told_why():
    assert TASK.misfit(SPEC) is None and TASK.misfit(PICTURES) is None
    assert "continuous" in TASK.misfit(replace(SPEC, action_bounds=((0,) * 3, (1,) * 3)))
    assert "36 pixels" in TASK.misfit(replace(PICTURES, obs_shape=(4, 35, 84)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("values", [{"double_q": False}, {"dueling": True, "n_step": 2}], ids=str)
def test_the_final_reward_reaches_the_first_step(seed, values):
    env = Clock(last_step_pays)
    agent = trained(TASK, env, seed=seed, update_target_interval=25, **values)
    assert first_values(agent, env) == pytest.approx([0.5**2] * 3, abs=0.03)


@pytest.mark.parametrize(("cut_short", "best"), [(False, 1.0), (True, 2.0)])
def test_values_pass_through_time_limits_and_never_through_forbidden_actions(cut_short, best):
    env = Clock(lambda clock, action: action, length=1, cut_short=cut_short, forbidden=2)
    agent = trained(TASK, env, update_target_interval=25)
    assert first_values(agent, env)[:2] == pytest.approx([best - 1, best], abs=0.03)
    assert (agent.predict(env.first_step(), None)[0] == 1).all()
