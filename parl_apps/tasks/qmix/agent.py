"""QMIX's Agent: exploration, memory between steps, and noise on what is replayed."""

from dataclasses import replace

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats, Step
from parl_apps.nets.entity_agent import EntityAgent
from parl_apps.nets.fused import qmix as fused
from parl_apps.nets.returns import best_actions
from parl_apps.nets.tensors import as_tensor, parameter_views
from parl_apps.nets.workspace import Workspace
from parl_apps.replay.episodes import EpisodeBatch, EpisodeReplay
from parl_apps.replay.trajectory import Trajectory
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.buffers import episode_replay
from parl_apps.tasks.base.contract import Behaviour, Extras
from parl_apps.tasks.base.learner import ReplayLearner
from parl_apps.tasks.base.metrics import Metrics
from parl_apps.tasks.base.plugins import make_algorithm
from parl_apps.tasks.base.recurrent import AgentCall
from parl_apps.tasks.fusion import checked_on_first_use, obstacle
from parl_apps.tasks.qmix.algorithm import QMIX
from parl_apps.tasks.qmix.model import RecurrentAgent, VariedAgent, build_agent_network, build_model
from parl_apps.tasks.qmix.rewards import NO_REWARDS_YET, standardised
from parl_apps.tasks.qmix.settings import QMIXSettings


class _OneStep(paddle.nn.Layer):
    def __init__(self, agent: paddle.nn.Layer) -> None:
        super().__init__()
        self.agent = agent

    def forward(self, inputs: paddle.Tensor, hidden: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        return self.agent(inputs, hidden, first_row_T=None)


class QMIXBehaviour(Behaviour):
    """An agent's memory is its hidden state, then its last action plus one, so that zero means none."""

    def __init__(self, settings: QMIXSettings, spec: EnvSpec, model: paddle.nn.Layer | None = None) -> None:
        if model is None:
            model = build_agent_network(settings, spec, np.random.default_rng(settings.seed))
        self.model, self.memory_size, self._inputs = model, model.hidden_size + 1, settings.inputs(spec)
        self._call = AgentCall(f"model {settings.model}", model, spec.n_actions)
        stock = RecurrentAgent if settings.use_rnn or settings.use_layer_norm else VariedAgent
        entities = model.columns if type(model) is EntityAgent and model.can_fuse else None
        can_fuse = not obstacle(model, stock, fused.MIRRORS, *[EntityAgent] * bool(entities))
        self._step = checked_on_first_use(
            self._forward, fused.one_step(parameter_views(model), entities) if can_fuse else None
        )

    def _forward(self, input_BI: Floats, hidden_BH: Floats) -> tuple[Floats, Floats]:
        with paddle.no_grad():
            q_BA, next_BH = self._call(as_tensor(input_BI), as_tensor(hidden_BH))
        return q_BA.numpy(), next_BH.numpy()

    def _arguments(self, step: Step, memory_ENM: Floats) -> tuple[Floats, Floats]:
        last_action_EN = memory_ENM[..., -1].astype(np.int64) - 1
        input_BI = self._inputs.rows(step.obs_ENO, last_action_EN)
        return input_BI, memory_ENM[..., :-1].copy().reshape(len(input_BI), self.memory_size - 1)

    def act(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float | None
    ) -> tuple[Array, Floats, Extras]:
        """Each agent explores on its own draw, and its network sees the step either way."""
        q_BA, hidden_BH = self._step(*self._arguments(step, memory_ENM))
        action_EN = best_actions(q_BA, step.mask_ENA)
        if exploration is not None:
            exploring_EN = rng.random(action_EN.shape) < exploration
            mask_XA = step.mask_ENA[exploring_EN]
            action_EN[exploring_EN] = np.where(mask_XA, rng.random(mask_XA.shape), -1).argmax(axis=1)
        next_ENM = np.empty_like(memory_ENM)
        next_ENM[..., :-1], next_ENM[..., -1] = hidden_BH.reshape(next_ENM[..., :-1].shape), action_EN + 1
        return action_EN, next_ENM, {}

    def scores(self, obs_ENO: paddle.Tensor, step: Step, memory_ENM: Floats) -> paddle.Tensor:
        input_BI, hidden_BH = self._arguments(step, memory_ENM)
        rest_BI = paddle.to_tensor(input_BI[:, obs_ENO.shape[2] :].copy())
        q_BA, _ = self._call(
            paddle.concat([obs_ENO.flatten(0, 1), rest_BI], axis=1), paddle.to_tensor(hidden_BH)
        )
        return q_BA.reshape(step.mask_ENA.shape)

    def for_inference(self, spec: EnvSpec) -> tuple[paddle.nn.Layer, dict[str, tuple[int, ...]]]:
        layer = _OneStep(self.model) if self._call.takes_episodes else self.model
        return layer, {"inputs": (self._inputs.size,), "hidden": (self.memory_size - 1,)}


class QMIXAgent(ReplayLearner):
    alg: QMIX
    replay: EpisodeReplay
    reward_moments = NO_REWARDS_YET

    def __init__(self, settings: QMIXSettings, spec: EnvSpec) -> None:
        if not settings.state_last_action:  # they end a battle's state
            spec = replace(spec, state_size=spec.state_size - spec.n_agents * spec.n_actions)
        algorithm = make_algorithm(QMIX, build_model(settings, spec), settings, spec)
        behaviour = QMIXBehaviour(settings, spec, algorithm.model.agent)
        super().__init__(behaviour, settings, spec, algorithm, episode_replay(settings, spec))
        self._work = Workspace()

    def absorb(self, trajectory: Trajectory) -> None:
        ended_TE = trajectory.terminated_TE if self.settings.continuing_episode else trajectory.closing_TE
        state_TES = trajectory.state_TES[..., : self.spec.state_size]
        super().absorb(replace(trajectory, state_TES=state_TES, terminated_TE=ended_TE))

    def updates_due(self, env_steps: int) -> int:
        """In episodes, none are owed for the warm-up."""
        if (pace := self.settings.episodes_per_update) is None:
            return super().updates_due(env_steps)
        return (self.replay.n_added - self.settings.memory_warmup_size) // pace + 1

    def learn(self, batch: EpisodeBatch, rng: np.random.Generator) -> Metrics:
        if self.settings.reward_scalarisation == "sum":
            batch = replace(batch, reward_R=batch.reward_R * self.spec.n_agents)
        if self.settings.standardise_rewards:
            reward_R, self.reward_moments = standardised(batch, self.reward_moments)
            batch = replace(batch, reward_R=reward_R)
        if self.settings.obs_noise:
            noise = rng.standard_normal(dtype=np.float32, out=self._work("noise", *batch.obs_RNO.shape))
            noise *= self.settings.obs_noise
            batch = replace(batch, obs_RNO=np.add(batch.obs_RNO, noise, out=noise))
        return self.alg.learn(batch)

    def rehearse(self, trajectory: Trajectory, rng: np.random.Generator) -> Metrics | None:
        metrics = super().rehearse(trajectory, rng)
        self.alg.check_episodes_equal_steps(self.replay.sample(self.settings.batch_size, rng))
        return metrics
