from dataclasses import replace

import numpy as np
import pytest

from parl_apps.errors import UserError
from parl_apps.nets.batch import Batch
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.ddpg.algorithm import DDPG
from parl_apps.tasks.ddpg.loss import actor_loss, critic_loss
from parl_apps.tasks.ddpg.model import ActorCritic
from parl_apps.tasks.ddpg.settings import DDPGSettings
from tests.tasks.probes import Clock, build, last_step_pays, random_batch, trained

TASK = find_task("ddpg")
UNIT = ((-1.0, -1.0), (1.0, 1.0))
SPEC = Clock(last_step_pays, bounds=UNIT).spec


def networks(hidden_sizes=(16, 8), n_critics=1):
    return ActorCritic(3, 2, hidden_sizes, n_critics=n_critics, rng=np.random.default_rng(0))


def test_the_losses_on_paper():
    q_BK, target_B = paddle.to_tensor([[1.0, 2.0], [0.0, 3.0]]), paddle.to_tensor([0.0, 1.0])
    assert float(critic_loss(q_BK, target_B, paddle.to_tensor([1.0, 2]))) == (1 + 2) / 2 + (4 + 8) / 2
    assert float(actor_loss(q_BK, q_BK, action_penalty=2)) == 2 * 14 / 4 - 0.5
    with pytest.raises(ValueError, match="shapes"):
        critic_loss(q_BK, target_B.unsqueeze(1), target_B)


def test_without_its_extras_it_learns_what_parl_does():
    theirs = parl.algorithms.DDPG(networks(), gamma=0.9, tau=0.3, actor_lr=0.01, critic_lr=0.03)
    ours = DDPG(
        networks(),
        DDPGSettings(tau=0.3, actor_lr_scale=1 / 3, lr=0.03, action_penalty=0, grad_clip=None),
        SPEC,
    )
    rng = np.random.default_rng(0)
    for _ in range(8):
        batch = random_batch(SPEC, rng)
        terminal_B = (batch.discount_B == 0).astype("f")
        fed = batch.obs_BO, batch.action_B, batch.reward_B[:, None], batch.next_obs_BO, terminal_B[:, None]
        losses, metrics = (
            theirs.learn(*map(paddle.to_tensor, fed)),
            ours.learn(Batch(**vars(batch), target_noise_BA=None)),
        )
        assert (metrics["train_loss"], metrics["train_actor_loss"]) == pytest.approx(
            tuple(map(float, losses)), abs=1e-4
        )


class Normalised(parl.Model):
    """Written as for PARL's TD3, and with batch norm."""

    def __init__(self, spec):
        super().__init__()
        nn, n_obs = paddle.nn, spec.obs_shape[0]
        self.actor_model = nn.Sequential(nn.BatchNorm1D(n_obs), nn.Linear(n_obs, spec.n_actions), nn.Tanh())
        self.critic_model = nn.Linear(n_obs + spec.n_actions, 2)
        self.get_actor_params = self.get_critic_params = lambda: self.parameters()

    def policy(self, obs):
        return self.actor_model(obs)

    def value(self, obs, action):
        return tuple(self.critic_model(paddle.concat([obs, action], axis=1)).split(2, axis=1))


def test_a_model_of_the_users_own_learns_and_acts_on_each_slot_alone():
    env = Clock(lambda clock, action: action[..., 0], bounds=((3.0,), (5.0,)))
    agent = trained(TASK, env, n_rounds=3, model="tests.tasks.ddpg.test_ddpg:Normalised", td3=True, lr=0.1)
    assert agent.predict(env.first_step(), None)[0] == pytest.approx(5, abs=0.1)
    assert agent.behaviour.model[0]._mean.numpy() == pytest.approx(1 / 3, abs=0.1)
    obs_BO = np.eye(3, dtype="f")
    np.testing.assert_allclose(
        *(agent.behaviour.scores_alone(obs, env.spec)[0] for obs in (obs_BO, obs_BO[:1])), atol=1e-6
    )


def test_the_exported_layer_gives_the_games_own_actions():
    env = Clock(last_step_pays, bounds=((0.1, -7.0, 2.0), (0.7, -3.0, 2.0)))
    agent, step = build(TASK, env.spec), env.first_step()
    agent.alg.actor.online.values[:] *= 4
    layer, _ = agent.behaviour.for_inference(env.spec)
    exported_BA = layer(paddle.to_tensor(step.obs_ENO[:, 0])).numpy()
    np.testing.assert_allclose(exported_BA, agent.predict(step, None)[0][:, 0], atol=1e-6)


def test_td3_bootstraps_from_the_lower_critic_and_delays_the_actor():
    agent, rng = build(TASK, SPEC, td3=True, policy_delay=3), np.random.default_rng(0)
    target = agent.alg.critic.target
    target.values[:] = 0
    target.named["networks.0.2.bias"][:], target.named["networks.1.2.bias"][:] = 5, 2
    batch = random_batch(SPEC, rng)
    target_B = agent.alg.values(Batch(**vars(batch), target_noise_BA=None)).target_B.numpy()
    np.testing.assert_allclose(target_B, batch.reward_B + 2 * batch.discount_B)
    assert ["train_actor_loss" in agent.learn(batch, rng) for _ in range(6)] == [False, False, True] * 2
    assert agent.alg.target_update_count == 2


@pytest.mark.parametrize("td3", [False, True])
def test_only_td3_puts_noise_on_the_targets_action(td3):
    batch = random_batch(SPEC, np.random.default_rng(0))
    one, other = (build(TASK, SPEC, td3=td3).learn(batch, np.random.default_rng(seed)) for seed in (0, 1))
    assert (one == other) != td3


@pytest.mark.parametrize(("mean", "theta", "sigma", "scale"), [(0, 0.15, 0.05, 1), (0.2, 0.5, 0.1, 0.5)])
def test_the_noise_is_an_ornstein_uhlenbeck_process_of_each_agents_own(mean, theta, sigma, scale):
    env = Clock(last_step_pays, bounds=((0.0, 0.0), (20.0, 20.0)), n_agents=500)
    agent = build(TASK, env.spec, noise_mean=mean, noise_theta=theta, noise_sigma=sigma)
    step, rng = env.first_step(), np.random.default_rng(0)
    memory_ENM, noises = np.zeros((8, 500, agent.behaviour.memory_size), "f"), []
    for _ in range(40):
        action_ENA, memory_ENM = agent.sample(step, memory_ENM, rng, scale)
        noises.append((action_ENA - agent.predict(step, memory_ENM)[0]) / 10)
        agent.learn(random_batch(env.spec, rng), rng)  # an update must not restart the noise
    before, last = noises[-2:]
    assert last.mean() == pytest.approx(scale * mean, abs=0.004)
    assert last.std(axis=1).mean() == pytest.approx(scale * sigma / np.sqrt(1 - (1 - theta) ** 2), rel=0.05)
    assert np.corrcoef(before.ravel(), last.ravel())[0, 1] == pytest.approx(1 - theta, abs=0.04)


def test_actions_stay_within_any_bounds():
    env = Clock(last_step_pays, bounds=((0.1, -7.0, 2.0), (0.7, -3.0, 2.0)), n_agents=50)
    agent, rng = build(TASK, env.spec, noise_sigma=5), np.random.default_rng(0)
    action_ENA, _ = agent.sample(env.first_step(), np.zeros((8, 50, 3), "f"), rng, 1.0)
    reached = action_ENA.min(axis=(0, 1)), action_ENA.max(axis=(0, 1))
    np.testing.assert_array_equal(reached, np.float32(env.spec.action_bounds))
    assert np.isfinite(agent.learn(random_batch(env.spec, rng), rng)["train_loss"])


def test_the_noise_scale_falls_with_each_update_to_its_floor():
    settings = DDPGSettings.parse({"eps": 2, "eps_decay": 0.01, "min_exploration": 0.5})
    assert [settings.exploration(0, updates) for updates in (0, 100, 1000)] == [2, 1, 0.5]
    assert DDPGSettings.parse({"eps": 0, "min_exploration": 0.5}).exploration(0, 0) == 0


@pytest.mark.parametrize(
    ("given", "field", "value"),
    [
        ({"env-path": "Tennis.x86_64"}, "env", "unity:Tennis.x86_64"),
        ({"b": "64"}, "batch_size", 64),
        ({"buffer-size": "1e5"}, "replay_buffer_size", 100_000),
        ({"update-freq": "30", "NB_UPDATES": "4"}, "env_steps_per_update", 7.5),
        ({"update_freq": "30"}, "env_steps_per_update", 3),
        ({"nb_updates": "40"}, "env_steps_per_update", 0.5),
        ({"deterministic": "true"}, "device", "cpu"),
        ({"score": "Mean"}, "score", "mean"),
    ],
)
def test_the_customary_flags_take_effect(given, field, value):
    assert getattr(DDPGSettings.parse(given), field) == value


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"nb_updates": "0"}, "nb_updates: Input should be greater than 0"),
        ({"update_freq": "often", "nb_updates": "1"}, "update_freq: Input should be a valid number"),
        ({"update_freq": "1", "nb_updates": "1", "env_steps_per_update": "1"}, "keep one"),
        ({"deterministic": "true", "device": "gpu"}, "learns on the CPU"),
        ({"tau": "0"}, "tau"),
    ],
)
def test_mistaken_flags_are_named(given, message):
    with pytest.raises(UserError, match=message):
        DDPGSettings.parse(given)


def test_games_that_do_not_fit_are_told_why():
    assert TASK.misfit(SPEC) is None
    assert "discrete" in TASK.misfit(replace(SPEC, action_bounds=None))
    assert "pictures" in TASK.misfit(replace(SPEC, pixels=True))
    assert "unbounded" in TASK.misfit(replace(SPEC, action_bounds=((0, 0), (1, np.inf))))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("td3", [False, True])
def test_the_final_reward_reaches_the_first_step(seed, td3):
    env = Clock(last_step_pays, bounds=UNIT)
    model = trained(TASK, env, seed=seed, td3=td3, tau=0.1).alg.model
    obs_BO = paddle.to_tensor(env.first_step().obs_ENO[0])
    assert model.value(obs_BO, model.policy(obs_BO)).numpy() == pytest.approx(0.5**2, abs=0.03)


@pytest.mark.parametrize("td3", [False, True])
def test_the_actor_finds_the_best_action_within_lopsided_bounds(td3):
    env = Clock(
        lambda clock, action: -abs(action[..., 0] - 4.5), length=1, bounds=((3.0,), (5.0,)), n_agents=2
    )
    agent = trained(TASK, env, td3=td3, noise_sigma=0.5)
    assert agent.predict(env.first_step(), None)[0] == pytest.approx(4.5, abs=0.1)
