"""Networks of a user's own."""

from parl_apps import api


class Narrow(api.parl.Model):
    """For `dqn`, and of one size."""

    def __init__(self, spec):
        super().__init__()
        self.out = api.nets.Linear(spec.obs_shape[0], spec.n_actions)

    def forward(self, obs):
        return self.out(obs)


class Wide(api.parl.Model):
    """For `dqn`, and as wide as the settings say."""

    def __init__(self, spec, settings):
        super().__init__()
        self.layers = api.nets.MLP((spec.obs_shape[0], *settings.hidden_sizes, spec.n_actions))

    def forward(self, obs):
        return self.layers(obs)


class Steering(api.parl.Model):
    """For `ddpg`."""

    def __init__(self, spec):
        super().__init__()
        self.actor_model = api.nets.Linear(spec.obs_shape[0], spec.n_actions)
        self.critic_model = api.nets.Linear(spec.obs_shape[0] + spec.n_actions, 1)

    def policy(self, obs):
        return self.actor_model(obs).tanh()

    def value(self, obs, action):
        return self.critic_model(api.paddle.concat([obs, action], axis=1))
