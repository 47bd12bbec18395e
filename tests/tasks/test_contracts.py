"""Whole teams, one batch and a sampler, under every task."""

from dataclasses import replace

import numpy as np
import pytest

from parl_apps import api
from parl_apps.api import nets, paddle, parl
from parl_apps.nets.weights import weights_of
from parl_apps.rollout.collector import Collector
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_learner
from parl_apps.training.dry_run import dry_run
from tests.tasks.own_methods import Talk
from tests.tasks.probes import Clock

FIELDS = {
    "qmix": ["obs_RNO", "state_RS", "mask_RNA", "action_RN", "reward_R", "acted_R", "previous_R", "weight_R"],
    "ppo": ["input_BI", "mask_BA", "action_BA", "log_prob_B", "advantage_B", "share_B"],
    "dqn": ["obs_BO", "action_B", "reward_B", "discount_B", "next_obs_BO", "next_mask_BA", "weight_B"],
    "ddpg": ["obs_BO", "action_B", "reward_B", "discount_B", "next_obs_BO", "weight_B"],
}


class Badges(Clock):
    """Each agent sees its game's number and its own, and the step. The second is dead after one step."""

    def __init__(self, task):
        bounds = ((-1.0,), (1.0,)) if task == "ddpg" else None
        super().__init__(
            lambda clock, action: action.reshape(8, 3) + 1, n_agents=3, bounds=bounds, cut_short=True
        )
        self.spec = replace(self.spec, state_size=1)

    def _now(self, reward_EN=0.0):
        step = super()._now(reward_EN)
        step.obs_ENO[:] = np.stack(np.broadcast_arrays(*np.ogrid[:8, :3], self._clock_E[:, None]), axis=2)
        step.mask_ENA[self._clock_E > 0, 1, :-1] = False
        return replace(step, state_ES=step.obs_ENO[:, 0, 2:] + 1)


def trained(task, n_updates=2, **values):
    env, rng, kind = Badges(task), np.random.default_rng(0), find_task(task)
    values |= {"envs_per_actor": 8, "optimizer": "adam"} | ({} if task == "ppo" else {"batch_size": 20})
    values |= {"loss": "mse"} if task == "dqn" else {}  # Huber's slope is the same for all large errors
    learner = make_learner(kind, kind.settings.parse(values), env.spec)
    collector = Collector(env, 8, learner.behaviour.memory_size)
    for _ in range(n_updates):
        trajectory, _ = collector.collect(lambda *seen: learner.behaviour.act(*seen, rng, 1.0), 10, rng)
        metrics = learner.try_update(trajectory, rng)
    return learner, metrics


def learned(task, **values):
    return np.concatenate([w.ravel() for w in weights_of(trained(task, **values)[0].model).values()])


@pytest.mark.parametrize(("task", "field"), [(task, field) for task in FIELDS for field in FIELDS[task]])
def test_assigning_to_a_field_takes_effect(task, field):
    class Changing(getattr(api, task.upper())):
        def values(self, batch):
            before = getattr(batch, field)
            changed = {"previous_R": lambda: before * 0 - 1, "action_BA": lambda: before.roll(1, 1)}.get(
                field
            )
            if changed is None and before.dtype == paddle.int64:
                setattr(batch, field, (before + 1) % 3)
            else:
                setattr(batch, field, changed() if changed else before * paddle.rand(before.shape).round())
            return super().values(batch)

    assert not np.allclose(learned(task, algorithm=Changing), learned(task))


def test_a_bonus_is_added_to_the_returns():
    class Bonus(api.QMIX):
        def values(self, batch):
            plain = super().values(batch)
            batch.reward_R += 1000
            values = super().values(batch)
            self.gain = (values.return_RV - plain.return_RV)[batch.acted_R > 0].numpy()
            return values

    assert trained("qmix", algorithm=Bonus, td_lambda=0)[0].alg.gain == pytest.approx(1000)


@pytest.mark.parametrize(("task", "field"), [("qmix", "obs_RNO"), ("ddpg", "obs_BO")])
def test_a_learned_layer_can_stand_before_the_observations(task, field):
    class Encoding(getattr(api, task.upper())):
        def __init__(self, model, settings, spec):
            super().__init__(model, settings, spec)
            self.encoder = self.also_train(nets.Linear(3, 3))
            self.first = self.encoder.weight.numpy()

        def values(self, batch):
            setattr(batch, field, self.encoder(getattr(batch, field)))
            return super().values(batch)

    algorithm = trained(task, algorithm=Encoding)[0].alg
    assert (algorithm.encoder.weight.numpy() != algorithm.first).all()


@pytest.mark.parametrize(
    ("task", "values"), [*((task, {}) for task in FIELDS), ("ppo", {"hidden": 0})], ids=str
)
def test_a_networks_rows_are_whole_teams_in_order(task, values):
    calls = []

    def check(rows):
        game_RN, agent_RN, step_RN = rows.numpy()[:, :3].reshape(-1, 3, 3).transpose(2, 0, 1)
        assert (agent_RN == [0, 1, 2]).all() and not np.ptp(game_RN, axis=1).any()
        assert not np.ptp(step_RN, axis=1).any()
        calls.append(len(rows))
        return rows[:, :3]

    class Watching(parl.Model):
        hidden_size = values.get("hidden", 3)

        def __init__(self, spec):
            super().__init__()
            self.actor_model, self.critic_model = nets.Linear(3, spec.n_actions), nets.Linear(4, 1)

        def forward(self, inputs, hidden=None, first_row_T=None):
            output = self.policy(inputs)
            return output if task == "dqn" else (output, output)

        def policy(self, obs):
            return self.actor_model(check(obs))

        def value(self, obs, action):
            return self.critic_model(paddle.concat([check(obs), action], axis=1))

    trained(task, model=Watching)
    assert set(calls) > {8 * 3}


def test_a_team_that_talks_is_trained_on_the_messages_that_it_acted_on():
    _, metrics = trained("ppo", model=Talk, epochs=1, minibatches=3, chunk_length=2, lr=1e-12)
    assert metrics["train_kl"] == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize(
    ("groups", "message"),
    [({"side_N": ("a", "a", "b")}, "its rivals' rows"), ({"kind_N": (0, 0, 1)}, "spec.groups")],
)
def test_talk_that_could_not_be_replayed_or_that_rivals_hear_is_refused(groups, message):
    task = find_task("ppo")
    with pytest.raises(api.UserError, match=message):
        dry_run(task, task.settings.parse({"model": Talk}), replace(Badges("ppo").spec, **groups))


@pytest.mark.parametrize(("task", "axis"), [("qmix", "R"), ("dqn", "B"), ("ddpg", "B")])
def test_priorities_that_are_handed_back_decide_what_is_replayed(task, axis):
    def game_of(batch):
        return batch.obs_RNO[:, 0, 0] if task == "qmix" else batch.obs_BO[:, 0]

    class Favouring(getattr(api, task.upper())):
        def loss(self, batch, values):
            setattr(batch, f"priority_{axis}", 1 + 20 * (game_of(batch) == 5).astype("float32"))
            return super().loss(batch, values)

    learner, rng = trained(task, 1, algorithm=Favouring)[0], np.random.default_rng(1)
    for _ in range(60):
        learner.learn(learner.replay.sample(20, rng), rng)
    batch = learner.replay.sample(6000, rng)
    favoured, weight = game_of(batch) == 5, getattr(batch, f"weight_{axis}")
    assert favoured.mean() == pytest.approx(21 / (21 + 7), abs=0.04)
    assert weight[favoured] == pytest.approx(1 / 21) and weight[~favoured] == pytest.approx(1)
