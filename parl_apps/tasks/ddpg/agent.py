"""Play within the game's action bounds, with Ornstein-Uhlenbeck noise to explore."""

from dataclasses import replace

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats, Snapshot, Step
from parl_apps.replay.transitions import TransitionBatch
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.agent import TaskAgent
from parl_apps.tasks.ddpg.algorithm import make_algorithm
from parl_apps.tasks.ddpg.model import BoundedActor
from parl_apps.tasks.ddpg.settings import DDPGSettings


class DDPGAgent(TaskAgent):
    """A game's agents share the actor and the critic. Each one's memory is its own noise, less the mean."""

    def __init__(self, model: parl.Model, settings: DDPGSettings, spec: EnvSpec) -> None:
        super().__init__(make_algorithm(model, settings))
        self._settings = settings
        self.memory_size = spec.n_actions
        self._low_A, self._high_A = np.array(spec.action_bounds, np.float32)
        self._centre_A = self._high_A / 2 + self._low_A / 2
        # A dimension with a single allowed value must not divide by zero; clipping still pins it.
        self._half_range_A = np.where(self._high_A > self._low_A, self._high_A / 2 - self._low_A / 2, 1)

    def _unit_actions(self, step: Step) -> Floats:
        obs_BO = step.obs_ENO.reshape(-1, step.obs_ENO.shape[-1]).astype(np.float32, copy=False)
        return self.alg.actions(obs_BO).reshape(*step.obs_ENO.shape[:2], -1)

    def _within_bounds(self, unit_ENA: Floats) -> Floats:
        return (self._centre_A + self._half_range_A * unit_ENA).clip(self._low_A, self._high_A)

    def predict(self, step: Step, memory_ENM: Floats) -> tuple[Array, Floats]:
        return self._within_bounds(self._unit_actions(step)), memory_ENM

    def sample(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float
    ) -> tuple[Array, Floats]:
        settings = self._settings
        kick_ENA = settings.noise_sigma * rng.standard_normal(memory_ENM.shape, np.float32)
        drift_ENA = (1 - settings.noise_theta) * memory_ENM + kick_ENA
        noise_ENA = (exploration * (settings.noise_mean + drift_ENA)).astype(np.float32)
        return self._within_bounds(self._unit_actions(step) + noise_ENA), drift_ENA

    def learn(self, batch: TransitionBatch, rng: np.random.Generator) -> dict[str, float]:
        batch = replace(batch, action_B=(batch.action_B - self._centre_A) / self._half_range_A)
        return self.alg.learn(batch.as_network_input(self._settings.obs_noise, rng), rng)

    @property
    def acting_model(self) -> paddle.nn.Layer:
        return self.alg.model.actor_model

    def for_inference(self, spec: EnvSpec) -> tuple[paddle.nn.Layer, dict[str, tuple[int, ...]]]:
        actor, inputs = super().for_inference(spec)
        return BoundedActor(actor, self._low_A, self._high_A), inputs

    def adopt_weights(self) -> None:
        self.alg.actor.adopt_weights()
        self.alg.critic.adopt_weights()

    @property
    def target_update_count(self) -> int:
        return self.alg.actor_optimizer.steps

    def snapshot(self) -> Snapshot:
        return self.alg.actor.snapshot() | self.alg.critic.snapshot()

    def restore(self, snapshot: Snapshot) -> None:
        self.alg.actor.restore(snapshot)
        self.alg.critic.restore(snapshot)
