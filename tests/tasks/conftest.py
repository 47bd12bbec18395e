import numpy as np
import pytest

from parl_apps.envs.contract import EnvSpec, Step
from parl_apps.rollout.collector import Collector
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_learner
from tests.tasks.probes import scores

TASK = find_task("qmix")


class TableGame:
    """A team game on numbered states, which all observe. It starts in state 0.

    `rule(state, actions)` gives the reward and the next state, or None when the game ends.
    """

    def __init__(self, rule, n_states, max_steps, n_slots=16, n_actions=2):
        self.spec = EnvSpec("table", "a table", 2, (n_states,), n_actions, max_steps, state_size=n_states)
        self.rule, self.n_slots = rule, n_slots
        self.state, self.clock = np.zeros((2, n_slots), int)
        self.terminated = np.zeros(n_slots, bool)

    def view(self, reward=None):
        state = np.eye(self.spec.state_size, dtype=np.float32)[self.state]
        return Step(
            obs_ENO=np.stack([state, state], axis=1),
            state_ES=state,
            mask_ENA=np.ones((self.n_slots, 2, self.spec.n_actions), bool),
            reward_EN=np.zeros((self.n_slots, 2), np.float32) if reward is None else reward,
            terminated_E=self.terminated.copy(),
            truncated_E=~self.terminated & (self.clock == self.spec.max_steps),
            crashed_E=np.zeros(self.n_slots, bool),
        )

    def reset(self, which, seeds=None):
        self.state[which] = self.clock[which] = self.terminated[which] = 0
        return self.view()

    def step(self, actions):
        reward = np.zeros((self.n_slots, 2), np.float32)
        for slot in np.flatnonzero(~self.view().done_E):
            reward[slot], following = self.rule(self.state[slot], actions[slot])
            self.terminated[slot] = following is None
            self.state[slot] = following or 0
            self.clock[slot] += 1
        return self.view(reward)


class Learner:
    """An agent and a buffer of uniformly random play."""

    def __init__(self, rule, n_states, max_steps, n_actions=2, **settings):
        small = {"rnn_hidden_dim": 16, "mixing_embed_dim": 8, "hypernet_embed_dim": 16, "batch_size": 32}
        self.settings = TASK.settings.parse(
            {**small, "envs_per_actor": 16, "lr": 3e-3, "update_target_interval": 20, **settings}
        )
        self.game = TableGame(rule, n_states, max_steps, n_actions=n_actions)
        self.agent = make_learner(TASK, self.settings, self.game.spec)
        self.replay = self.agent.replay
        self.rng = np.random.default_rng(self.settings.seed)
        collector = Collector(self.game, self.game.n_slots, self.agent.behaviour.memory_size)
        trajectory, _ = collector.collect(
            lambda *seen: self.agent.behaviour.act(*seen, self.rng, 1.0), 48, self.rng
        )
        self.agent.absorb(trajectory)

    def learn(self, updates):
        for _ in range(updates):
            metrics = self.agent.learn(self.replay.sample(self.settings.batch_size, self.rng), self.rng)
        return metrics

    def start(self):
        memory = np.zeros((self.game.n_slots, 2, self.agent.behaviour.memory_size), np.float32)
        return self.game.reset(np.ones(self.game.n_slots, bool)), memory

    def first_value(self):
        from parl_apps.runtime.backend import paddle

        step, memory = self.start()
        best_q = scores(self.agent.behaviour, step, memory).max(axis=1).reshape(-1, 2)
        return float(
            self.agent.alg.model.mixer(paddle.to_tensor(best_q), paddle.to_tensor(step.state_ES))[0, 0]
        )

    def greedy_return(self):
        step, memory = self.start()
        total = 0.0
        while not step.done_E[0]:
            action, memory = self.agent.predict(step, memory)
            step = self.game.step(action)
            total += step.reward_EN[0, 0]
        return total


@pytest.fixture
def learner():
    return Learner
