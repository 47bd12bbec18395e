"""QMIX's Agent: exploration, memory between steps, and when targets are refreshed."""

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats, Snapshot, Step
from parl_apps.nets.matmul import Workspace
from parl_apps.nets.returns import best_actions
from parl_apps.replay.episodes import EpisodeBatch
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.agent import TaskAgent
from parl_apps.tasks.qmix.algorithm import QMIX
from parl_apps.tasks.qmix.settings import input_size


class QMIXAgent(TaskAgent):
    """An agent's memory is its hidden state, then its last action plus one, so that zero means none."""

    alg: QMIX

    def __init__(self, algorithm: QMIX) -> None:
        super().__init__(algorithm)
        self.memory_size = algorithm.model.agent.hidden_size + 1
        self._work = Workspace()

    def inputs(self, obs_RNO: Floats, last_action_RN: Array, n_actions: int) -> Floats:
        """A row per agent: observation, last action one-hot (none if -1), agent id one-hot."""
        n_rows, n_agents, n_obs = obs_RNO.shape
        input_BI = self._work("inputs", n_rows * n_agents, n_obs + n_actions + n_agents)
        input_RNI = input_BI.reshape(n_rows, n_agents, -1)
        input_RNI[..., :n_obs] = obs_RNO
        input_RNI[..., n_obs:] = np.eye(n_agents, n_actions + n_agents, n_actions, np.float32)
        input_BI[np.arange(len(input_BI)), n_obs + last_action_RN.ravel().clip(0)] = (
            last_action_RN.ravel() >= 0
        )
        return input_BI

    def q_values(self, step: Step, memory_ENM: Floats) -> tuple[Floats, Floats]:
        """Each action's value, `[E * N, A]`, and the next hidden state, `[E * N, H]`, until the next call."""
        input_BI = self.inputs(step.obs_ENO, memory_ENM[..., -1].astype(np.int64) - 1, step.mask_ENA.shape[2])
        return self.alg.predict(input_BI, memory_ENM[..., :-1].copy().reshape(len(input_BI), -1))

    def predict(self, step: Step, memory_ENM: Floats) -> tuple[Array, Floats]:
        q_BA, hidden_BH = self.q_values(step, memory_ENM)
        action_EN = best_actions(q_BA, step.mask_ENA)
        next_ENM = np.empty_like(memory_ENM)
        next_ENM[..., :-1], next_ENM[..., -1] = hidden_BH.reshape(*action_EN.shape, -1), action_EN + 1
        return action_EN, next_ENM

    def sample(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float
    ) -> tuple[Array, Floats]:
        """Each agent explores on its own draw, and its network sees the step either way."""
        action_EN, next_ENM = self.predict(step, memory_ENM)
        exploring_EN = rng.random(action_EN.shape) < exploration
        mask_XA = step.mask_ENA[exploring_EN]
        action_EN[exploring_EN] = np.where(mask_XA, rng.random(mask_XA.shape), -1).argmax(axis=1)
        next_ENM[..., -1] = action_EN + 1
        return action_EN, next_ENM

    def learn(self, batch: EpisodeBatch, rng: np.random.Generator) -> dict[str, float]:
        settings, obs_RNO = self.alg.settings, batch.obs_RNO
        if settings.obs_noise:
            noise = rng.standard_normal(dtype=np.float32, out=self._work("noise", *obs_RNO.shape))
            noise *= settings.obs_noise
            obs_RNO = np.add(obs_RNO, noise, out=noise)
        last_action_RN = np.where(batch.previous_R[:, None] < 0, -1, batch.action_RN[batch.previous_R])
        loss, td_error = self.alg.learn(self.inputs(obs_RNO, last_action_RN, batch.mask_RNA.shape[2]), batch)
        if self.alg.optimizer.steps % settings.update_target_interval == 0:
            self.alg.networks.move_target(1)
        return {"train_loss": loss, "train_td_error": td_error}

    @property
    def acting_model(self) -> paddle.nn.Layer:
        return self.alg.model.agent

    @property
    def target_update_count(self) -> int:
        return self.alg.optimizer.steps // self.alg.settings.update_target_interval

    def for_inference(self, spec: EnvSpec) -> tuple[paddle.nn.Layer, dict[str, tuple[int, ...]]]:
        return self.acting_model, {"inputs": (input_size(spec),), "hidden": (self.memory_size - 1,)}

    def adopt_weights(self) -> None:
        self.alg.networks.adopt_weights()

    def snapshot(self) -> Snapshot:
        return self.alg.networks.snapshot()

    def restore(self, snapshot: Snapshot) -> None:
        self.alg.networks.restore(snapshot)
