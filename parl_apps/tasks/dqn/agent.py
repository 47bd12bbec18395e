"""Epsilon-greedy play among the available actions, and the rhythm of target copies."""

import numpy as np

from parl_apps.envs.contract import Array, Floats, Snapshot, Step, network_input
from parl_apps.replay.transitions import TransitionBatch
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.agent import TaskAgent
from parl_apps.tasks.dqn.algorithm import best_available, make_algorithm
from parl_apps.tasks.dqn.settings import DQNSettings


class DQNAgent(TaskAgent):
    """In a game of several agents, each acts on its own observation through the one network."""

    def __init__(self, model: parl.Model, settings: DQNSettings) -> None:
        super().__init__(make_algorithm(model, settings))
        self._settings = settings

    def q_values(self, obs_BO: Array) -> Floats:
        return self.alg.q_values(network_input(obs_BO).astype(np.float32, copy=False))

    def predict(self, step: Step, memory_ENM: Floats) -> tuple[Array, Floats]:
        q_BA = self.q_values(step.obs_ENO.reshape(-1, *step.obs_ENO.shape[2:]))
        return best_available(q_BA.reshape(step.mask_ENA.shape), step.mask_ENA), memory_ENM

    def sample(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float
    ) -> tuple[Array, Floats]:
        greedy_EN, _ = self.predict(step, memory_ENM)
        random_EN = best_available(rng.random(step.mask_ENA.shape, np.float32), step.mask_ENA)
        return np.where(rng.random(greedy_EN.shape) < exploration, random_EN, greedy_EN), memory_ENM

    def learn(self, batch: TransitionBatch, rng: np.random.Generator) -> dict[str, float]:
        metrics = self.alg.learn(batch.as_network_input(self._settings.obs_noise, rng))
        if self.alg.optimizer.steps % self._settings.update_target_interval == 0:
            self.alg.sync_target()
        return metrics

    @property
    def acting_model(self) -> paddle.nn.Layer:
        return self.alg.model

    def adopt_weights(self) -> None:
        self.alg.network.adopt_weights()

    @property
    def target_update_count(self) -> int:
        return self.alg.optimizer.steps // self._settings.update_target_interval

    def snapshot(self) -> Snapshot:
        return self.alg.network.snapshot()

    def restore(self, snapshot: Snapshot) -> None:
        self.alg.network.restore(snapshot)
