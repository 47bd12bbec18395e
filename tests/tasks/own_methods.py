"""Users' classes, sound and mistaken."""

import itertools
from collections import defaultdict
from copy import deepcopy

import numpy as np

from parl_apps import api
from parl_apps.api import nets, paddle, parl

nn = paddle.nn


def n_inputs(spec):
    return spec.obs_shape[0] + spec.n_actions + spec.n_agents


class Packed(parl.Model):
    class Settings(api.Settings):
        width: int = 8

    def __init__(self, spec, settings):
        super().__init__()
        self.hidden_size = settings.width
        self.norm, self.dropout = nn.BatchNorm1D(n_inputs(spec)), nn.Dropout(0.3)
        self.gru, self.values = (
            nets.GRU(n_inputs(spec), settings.width),
            nets.Linear(settings.width, spec.n_actions),
        )

    def forward(self, inputs, hidden, first_row_T=None):
        hidden = self.gru(self.norm(inputs), hidden, first_row_T)
        return self.values(self.dropout(hidden)), hidden


class Stepped(parl.Model):
    hidden_size = 8

    def __init__(self, spec):
        super().__init__()
        self.cell, self.values = nn.GRUCell(n_inputs(spec), 8), nn.Linear(8, spec.n_actions)

    def forward(self, inputs, hidden):
        _, hidden = self.cell(inputs, hidden)
        return self.values(hidden), hidden


class AsksForAll(parl.Model):
    def forward(self, q_RN, state_RS, q_RNA, action_RN, mask_RNA, obs_RNO, hidden_RNH):
        assert (paddle.take_along_axis(q_RNA, action_RN.unsqueeze(2), 2).squeeze(2) == q_RN).all()
        assert mask_RNA.shape == q_RNA.shape and obs_RNO.shape[:2] == hidden_RNH.shape[:2] == q_RN.shape
        return q_RN.sum(1, keepdim=True)


class Reconstructing(api.QMIX):
    def __init__(self, model, settings, spec):
        super().__init__(model, settings, spec)
        self.decoder = self.prepare(nn.Linear(model.agent.hidden_size, spec.state_size))
        self.calls = 0

    def prepare(self, layer):
        return self.also_train(layer)

    def loss(self, batch, values):
        self.calls += 1
        loss, metrics = super().loss(batch, values)
        error = (self.decoder(values.hidden_RNH.mean(1)) - batch.state_RS).square().mean()
        return loss + error / self.calls, metrics | {"reconstruction": error, "calls": self.calls}


class Conservative(api.DQN):
    def loss(self, batch, values):
        gap = (values.q_BA.logsumexp(1) - values.q_B).mean()
        return super().loss(batch, values)[0] + gap, {"gap": gap}


class Cloning(api.DDPG):
    def actor_loss(self, batch):
        distance = (self.model.policy(batch.obs_BO) - batch.action_B).square().mean()
        return super().actor_loss(batch)[0] + distance, {"distance": distance}


class Flat(parl.Model):
    def forward(self, q_RN, state_RS):
        return q_RN.sum(1)


class Stateless(parl.Model):
    def forward(self, q_RN):
        return q_RN


class AsksForTheMoon(parl.Model):
    def forward(self, q_RN, state_RS, moon):
        return q_RN


class BuiltFromSizes(parl.Model):
    def __init__(self, n_agents, state_size):
        super().__init__()


class ValuesOnly(Stepped):
    def forward(self, inputs, hidden):
        return super().forward(inputs, hidden)[0]


class IgnoresPacking(Stepped):
    def forward(self, inputs, hidden, first_row_T=None):
        return super().forward(inputs, hidden if first_row_T is None else paddle.zeros([len(inputs), 8]))


class OneColumn(parl.Model):
    def __init__(self, spec):
        super().__init__()
        self.values = nn.Linear(spec.obs_shape[0], 1)

    def forward(self, obs):
        return self.values(obs)


class Untrained(Reconstructing):
    def prepare(self, layer):
        return layer


class LossPerRow(api.QMIX):
    def loss(self, batch, values):
        return (values.team_q_RV - values.return_RV).square()


class LossOfBatch(api.QMIX):
    def loss(self, batch):
        return 0


class Detached(api.QMIX):
    def loss(self, batch, values):
        return paddle.to_tensor(super().loss(batch, values)[0].numpy())


class MetricPerRow(api.QMIX):
    def loss(self, batch, values):
        return super().loss(batch, values)[0], {"returns": values.return_RV}


class Predicting(api.QMIX):
    def predict(self):
        return 0


class TakesGamma(AsksForAll):
    class Settings(api.Settings):
        gamma: float = 0.5


class Unseeded(api.QMIX):
    def loss(self, batch, values):
        return (values.team_q_RV - values.return_RV - 10 * np.random.default_rng().normal()).square().mean()


class Raises(parl.Model):
    def forward(self, q_RN, state_RS):
        raise FileNotFoundError("my own table")


class Tally:
    def __init__(self):
        self.counts, self.rng = defaultdict(int), np.random.default_rng(0)


class Remembering(api.PPO):
    """Keeps state of many kinds, and trains a head in the critic's loss alone."""

    def __init__(self, model, settings, spec):
        super().__init__(model, settings, spec)
        self.head = self.also_train(nets.Linear(1, 1))
        self.slow, self.tally = deepcopy(self.head), Tally()

    def critic_loss(self, batch):
        self.tally.counts["calls"] += 1
        if self.tally.counts["calls"] % 7 == 0:
            self.slow.set_state_dict(self.head.state_dict())
        one = paddle.ones([1, 1])
        gap = (self.head(one) - self.slow(one).detach() - self.tally.rng.random()).square().sum()
        drift = self.slow(one).sum() - self.head(one).sum()
        return super().critic_loss(batch) + gap, {"drift": drift, "mean_of_nothing": float("nan")}


class TrainsTwice(api.QMIX):
    def __init__(self, model, settings, spec):
        super().__init__(model, settings, spec)
        self.also_train(model.agent.fc1)


class Talk(parl.Model):
    """Each agent hears the mean of its team's features, before its GRU."""

    hidden_size = 8

    def __init__(self, spec):
        super().__init__()
        self.n_agents, self.encode = spec.n_agents, nets.Linear(spec.input_size, 8)
        self.gru, self.out = nets.GRU(8, 8), nets.Linear(8, spec.n_actions)

    def heard(self, features):
        return features.reshape([-1, self.n_agents, 8]).mean(1).repeat_interleave(self.n_agents, 0)

    def forward(self, inputs, hidden, first_row_T=None):
        features = self.encode(inputs)
        hidden = self.gru(features + 3 * self.heard(features), hidden, first_row_T)
        return self.out(hidden), hidden


class Eavesdropping(Talk):
    hidden_size = 0

    def forward(self, inputs, hidden):
        features = self.encode(inputs)
        return self.out(self.gru(features, features.mean(0).expand(features.shape))), hidden


class PlainList(Talk):
    def __init__(self, spec):
        super().__init__(spec)
        self.stack = [nn.Linear(8, 8)]

    def heard(self, features):
        return self.stack[0](features)


class Cooling(Talk):
    calls = 0

    def heard(self, features):
        self.calls += self.training
        return features * (self.calls // 1000)


class Spare(parl.Model):
    def __init__(self, spec):
        super().__init__()
        self.values, self.spare = nets.Linear(spec.obs_shape[0], spec.n_actions), nets.Linear(1, 1)

    def forward(self, obs):
        return self.values(obs)


class LooseParameter(Spare):
    def __init__(self, spec):
        super().__init__(spec)
        self.gains = {"first": self.create_parameter([1])}


class SharedEncoder(parl.Model):
    """Its encoder belongs to neither the actor nor the critic."""

    def __init__(self, spec):
        super().__init__()
        self.encoder, self.critic_model = nn.Linear(spec.obs_shape[0], 4), nn.Linear(4 + spec.n_actions, 1)
        self.actor_model = nn.Linear(spec.obs_shape[0], spec.n_actions)

    def policy(self, obs):
        return self.actor_model(obs).tanh()

    def value(self, obs, action):
        return self.critic_model(paddle.concat([self.encoder(obs), action], axis=1))


class AsksAmiss(parl.Model):
    def forward(self, q_RN, state_RS, hidden_RN=None):
        return q_RN


class CutMixer(parl.Model):
    def __init__(self, spec):
        super().__init__()
        self.bias = nn.Linear(spec.state_size, 1)

    def forward(self, q_RN, state_RS):
        return q_RN.detach().sum(1, keepdim=True) + self.bias(state_RS)


class Annealed(parl.Model):
    """Keeps a number, a tensor that is made late, and a setting of one of Paddle's layers."""

    def __init__(self, spec):
        super().__init__()
        self.bias, self.dropout, self.calls, self.level = nn.Linear(spec.state_size, 1), nn.Dropout(), 0, None

    def forward(self, q_RN, state_RS):
        self.calls += self.training
        self.dropout.p *= 0.9
        self.level = q_RN.detach().mean() + (0 if self.level is None else self.level / 2)
        return (
            q_RN.sum(1, keepdim=True) * (1 + self.calls // 5) + self.bias(self.dropout(state_RS)) + self.level
        )


class Prioritised(api.QMIX):
    def loss(self, batch, values):
        batch.priority_R = (values.team_q_RV - values.return_RV).abs().mean(1)
        return super().loss(batch, values)[0], {"least_weight": batch.weight_R.min()}


class Ensemble(api.DQN):
    """Keeps slow copies of its model in a list, which it moves by hand."""

    def __init__(self, model, settings, spec):
        super().__init__(model, settings, spec)
        self.past = {"copies": [deepcopy(model) for _ in range(2)], "calls": 0}

    def loss(self, batch, values):
        self.past["calls"] += 1
        if self.past["calls"] % 3 == 0:
            self.past["copies"][self.past["calls"] % 2].set_state_dict(self.model.state_dict())
        with paddle.no_grad():
            old_BA = sum(copy(batch.obs_BO) for copy in self.past["copies"]) / 2
        gap = (values.q_BA - old_BA).square().mean()
        return super().loss(batch, values)[0] + gap, {"gap": gap}


class Counting(api.QMIX):
    def __init__(self, model, settings, spec):
        super().__init__(model, settings, spec)
        self.ticks = itertools.count()

    def loss(self, batch, values):
        return super().loss(batch, values)[0] * (1 + next(self.ticks) // 1000)


class LateBonus(api.QMIX):
    def loss(self, batch, values):
        batch.reward_R = batch.reward_R + 1
        return super().loss(batch, values)


class BonusPerAgent(api.QMIX):
    def values(self, batch):
        batch.reward_R = batch.reward_R.unsqueeze(1) + batch.obs_RNO.sum(2)
        return super().values(batch)


class RewardingPPO(api.PPO):
    def values(self, batch):
        batch.reward_B = batch.advantage_B + 1
        return super().values(batch)


class WithCriticLoss(api.DDPG):
    def critic_loss(self, batch):
        return batch.reward_B.sum()


class Mistyped(api.DQN):
    def value(self, batch):
        return super().values(batch)


class Unusual(Talk):
    """Draws noise, anneals its dropout, keeps a distribution, and holds one of Paddle's recurrent layers."""

    def __init__(self, spec):
        super().__init__(spec)
        self.dropout, self.lstm = nn.Dropout(0.5), nn.LSTM(8, 8)

    def heard(self, features):
        self.dropout.p *= 0.999 if self.training else 1
        mean = self.lstm(features.unsqueeze(1))[0].squeeze(1)
        self.posterior = paddle.distribution.Normal(mean, paddle.ones_like(mean))
        return self.dropout(self.posterior.loc + paddle.randn(features.shape))


class Centring(Talk):
    def __init__(self, spec):
        super().__init__(spec)
        self.mean = np.zeros(8, "f")

    def heard(self, features):
        if self.training:
            self.mean = (self.mean + features.numpy().mean(0)) / 2
        return features - paddle.to_tensor(self.mean)


class BareTemperature(api.DQN):
    def __init__(self, model, settings, spec):
        super().__init__(model, settings, spec)
        self.temperature = paddle.create_parameter([1], "float32")

    def loss(self, batch, values):
        return super().loss(batch, values)[0] + self.temperature.square().sum()


class WithHelpers(api.DQN):
    """Has a helper named like a hook, and a head that learns only from some rows."""

    def __init__(self, model, settings, spec):
        super().__init__(model, settings, spec)
        self.head, self.rng = self.also_train(nets.Linear(1, 1)), np.random.Generator(np.random.MT19937(0))

    def value_loss(self, values, k):
        return values.q_B.topk(16)[0].mean() * self.rng.random() / k

    def loss(self, batch, values):
        loss, seen_B1 = sum(self.value_loss(values, k) for k in (1, 2)), batch.obs_BO[:, :1]
        return loss + self.head(seen_B1).mean() if (seen_B1 > 0).any() else loss


class Resetting(api.DQN):
    """Draws its last layer afresh now and then, and freezes its first in mid-run."""

    def values(self, batch):
        first, last = self.model.layers.stack
        if self.network.optimizer.steps % 5 == 4:
            nn.initializer.XavierUniform()(last.weight)
            first.weight.stop_gradient = True
        return super().values(batch)
