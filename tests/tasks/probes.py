"""Games whose values are known on paper, and the least loop that trains on them."""

import numpy as np

from parl_apps.envs.contract import Entities, EnvSpec, Step
from parl_apps.replay.episodes import EpisodeBatch
from parl_apps.replay.transitions import TransitionBatch
from parl_apps.rollout.collector import Collector
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.plugins import make_learner

PICTURES = EnvSpec("probe", "Probe", 1, (2, 36, 44), 3, 9, pixels=True)
# 2 values, 4 enemies of 20, 2 allies of 7, and 5 more, the last two of which may mark a healer.
BATTLE = EnvSpec("toy", "a toy", 3, (101,), 5, 9, state_size=19, entities=Entities(2, 4, 20, 7, 1, (99, 100)))


class Clock:
    """Observes the step count, one-hot, and pays `pay(clock_E, action_EN)` for `length` steps."""

    n_slots = 8

    def __init__(self, pay, length=3, *, bounds=None, n_agents=1, cut_short=False, forbidden=None):
        self.spec = EnvSpec(
            "probe", "Probe", n_agents, (length,), len(bounds[0]) if bounds else 3, length, bounds
        )
        self._pay, self._cut_short, self._forbidden = pay, cut_short, forbidden
        self._clock_E = np.zeros(self.n_slots, int)

    def _now(self, reward_EN=0.0):
        spec, agents = self.spec, (self.n_slots, self.spec.n_agents)
        over_E = self._clock_E == spec.max_steps
        obs_EO = np.eye(spec.max_steps, dtype=np.float32)[self._clock_E % spec.max_steps]
        return Step(
            obs_ENO=np.repeat(obs_EO[:, None], spec.n_agents, axis=1),
            state_ES=np.zeros((self.n_slots, 0), np.float32),
            mask_ENA=np.tile(np.arange(spec.n_actions) != self._forbidden, (*agents, 1)),
            reward_EN=np.full(agents, reward_EN, np.float32),
            terminated_E=over_E & (not self._cut_short),
            truncated_E=over_E & self._cut_short,
            crashed_E=np.zeros_like(over_E),
        )

    def reset(self, which_E, seed_E):
        self._clock_E[which_E] = 0
        return self._now()

    def step(self, action_EN):
        live_E = self._clock_E < self.spec.max_steps
        reward_EN = live_E[:, None] * self._pay(self._clock_E[:, None], action_EN)
        self._clock_E += live_E
        return self._now(reward_EN)

    def first_step(self):
        return self.reset(np.ones(self.n_slots, bool), None)


def last_step_pays(clock_E1, action_EN):
    return clock_E1 == 2


def build(task, spec, **values):
    return make_learner(task, task.settings.parse({"hidden_sizes": (16, 16), **values}), spec)


def trained(task, env, n_rounds=12, **values):
    agent = build(task, env.spec, **{"lr": 5e-3, "gamma": 0.5, "envs_per_actor": env.n_slots, **values})
    collector, rng = (
        Collector(env, env.n_slots, agent.behaviour.memory_size),
        np.random.default_rng(agent.settings.seed),
    )
    for _ in range(n_rounds):
        agent.absorb(collector.collect(lambda *seen: agent.behaviour.act(*seen, rng, 1.0), 16, rng)[0])
        for _ in range(50):
            agent.learn(agent.replay.sample(64, rng), rng)
    return agent


def random_batch(spec, rng, size=32):
    def observations():
        shape = (size, *spec.obs_shape)
        return (
            rng.integers(256, size=shape, dtype=np.uint8) if spec.pixels else rng.standard_normal(shape, "f")
        )

    actions = (size, spec.n_actions)
    return TransitionBatch(
        obs_BO=observations(),
        action_B=rng.integers(spec.n_actions, size=size)
        if spec.discrete
        else 2 * rng.random(actions, "f") - 1,
        reward_B=2 * rng.standard_normal(size, "f"),
        discount_B=np.float32(0.9) * (rng.random(size) < 0.8),
        next_obs_BO=observations(),
        next_mask_BA=np.ones(actions, bool),
        agent_B=np.arange(size) % spec.n_agents,
        step_B=np.arange(size) // spec.n_agents,
        weight_B=np.ones(size, "f"),
    )


def scores(behaviour, step, memory):
    """A row for each agent of each game."""
    return behaviour.scores(paddle.to_tensor(step.obs_ENO), step, memory).flatten(0, 1).numpy()


def episodes(spec, running, rng):
    """A packed batch of noise, in which many units are out of sight. Its third row did not act."""
    n_rows, first_row, teams = sum(running), np.cumsum([0, *running]), (sum(running), spec.n_agents)
    previous = np.concatenate([np.full(running[0], -1), *map(np.add, first_row, map(np.arange, running[1:]))])
    in_sight = (rng.random((*teams, spec.obs_shape[0] // 25 + 1)) < 0.6).repeat(25, axis=2)
    return EpisodeBatch(
        first_row,
        previous,
        rng.standard_normal((*teams, *spec.obs_shape), "f") * in_sight[..., : spec.obs_shape[0]],
        rng.standard_normal((n_rows, spec.state_size), "f"),
        (rng.random((*teams, spec.n_actions)) < 0.7).astype("f"),
        rng.integers(spec.n_actions, size=teams),
        rng.standard_normal(n_rows, "f"),
        np.arange(n_rows) != 2,
        np.concatenate([np.arange(count) for count in running]),
        np.ones(n_rows, "f"),
        np.zeros(teams, bool),
    )
