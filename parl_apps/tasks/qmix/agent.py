"""QMIX's Agent: exploration, memory between steps, and the rewards that are learned from."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats, Step
from parl_apps.nets.batch import Batch
from parl_apps.nets.returns import best_actions
from parl_apps.nets.rough import rough_products
from parl_apps.nets.tensors import as_tensor
from parl_apps.replay.episodes import EpisodeBatch, EpisodeReplay
from parl_apps.replay.trajectory import Trajectory
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.buffers import episode_replay
from parl_apps.tasks.base.checks import owner_of
from parl_apps.tasks.base.contract import Behaviour, Extras
from parl_apps.tasks.base.learner import ReplayLearner
from parl_apps.tasks.base.metrics import Metrics
from parl_apps.tasks.base.plugins import make_algorithm
from parl_apps.tasks.base.recurrent import AgentCall, with_gradient
from parl_apps.tasks.base.talking import Hearing
from parl_apps.tasks.qmix.algorithm import QMIX
from parl_apps.tasks.qmix.model import QMIXModel, build_agent_network
from parl_apps.tasks.qmix.offline import stock_algorithm
from parl_apps.tasks.qmix.rewards import NO_REWARDS_YET, standardised
from parl_apps.tasks.qmix.settings import QMIXSettings


class _Exported(paddle.nn.Layer):
    def __init__(self, agent: paddle.nn.Layer, call: AgentCall) -> None:
        super().__init__()
        self.agent, self._call = agent, call

    def forward(self, inputs: paddle.Tensor, second: Any = None, third: Any = None) -> Any:
        hidden, hears_BN = self._call.exported_arguments(second, third)
        q_BA, next_BH = self._call.traced(inputs, hidden, None, hears_BN)
        # Paddle refuses an input that no output depends on, and an agent with no GRU never reads this one.
        return q_BA if hidden is None else (q_BA, next_BH + 0 * hidden)


class QMIXBehaviour(Behaviour):
    """An agent's memory is its hidden state, then its last action plus one, so that zero means none."""

    def __init__(self, settings: QMIXSettings, spec: EnvSpec, model: paddle.nn.Layer | None = None) -> None:
        if model is None:
            model = build_agent_network(settings, spec, np.random.default_rng(settings.seed))
        self.model, self.memory_size, self.inputs = model, model.hidden_size + 1, settings.inputs(spec)
        hearing = Hearing(spec, settings.message_range)
        self.call = AgentCall(owner_of("model", settings), model, spec.n_actions, hearing)

    def _arguments(self, step: Step, memory_ENM: Floats) -> tuple[Any, ...]:
        last_action_EN = memory_ENM[..., -1].astype(np.int64) - 1
        input_BI = self.inputs.rows(step.obs_ENO, last_action_EN)
        hidden_BH = memory_ENM[..., :-1].copy().reshape(len(input_BI), self.memory_size - 1)
        return input_BI, hidden_BH, self.call.hears(step.obs_ENO, step.mask_ENA)

    def act(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float | None
    ) -> tuple[Array, Floats, Extras]:
        """Each agent explores on its own draw, and its network sees the step either way."""
        q_BA, hidden_BH = self.call.step(*self._arguments(step, memory_ENM))
        action_EN = best_actions(q_BA.reshape(step.mask_ENA.shape), step.mask_ENA)
        if exploration is not None and np.count_nonzero(
            exploring_EN := rng.random(action_EN.shape) < exploration
        ):
            mask_XA = step.mask_ENA[exploring_EN]
            action_EN[exploring_EN] = np.where(mask_XA, rng.random(mask_XA.shape), -1).argmax(axis=1)
        next_ENM = np.empty_like(memory_ENM)
        next_ENM[..., :-1], next_ENM[..., -1] = (
            hidden_BH.reshape(*action_EN.shape, self.memory_size - 1),
            action_EN + 1,
        )
        return action_EN, next_ENM, {}

    def having_taken(self, action_EN: Array, memory_ENM: Floats) -> Floats:
        return np.concatenate([memory_ENM[..., :-1], action_EN[..., None] + 1], axis=2, dtype=np.float32)

    def scores(self, obs_ENO: paddle.Tensor, step: Step, memory_ENM: Floats) -> paddle.Tensor:
        input_BI, hidden_BH, hears_BN = self._arguments(step, memory_ENM)
        q_BA, _ = self.call(with_gradient(obs_ENO, input_BI), as_tensor(hidden_BH), None, hears_BN)
        return q_BA.reshape(step.mask_ENA.shape)

    def for_inference(self, spec: EnvSpec) -> tuple[paddle.nn.Layer, dict[str, tuple[int, ...]]]:
        return _Exported(self.model, self.call), self.call.exported_shapes(self.inputs.size)


class QMIXAgent(ReplayLearner):
    alg: QMIX
    behaviour: QMIXBehaviour
    replay: EpisodeReplay
    reward_moments = NO_REWARDS_YET
    beta_left = 1.0
    """The share of its way to 1 that `priority_beta` has still to rise."""

    def __init__(self, settings: QMIXSettings, spec: EnvSpec) -> None:
        spec = settings.as_the_mixer_sees(spec)
        algorithm = make_algorithm(stock_algorithm(settings), QMIXModel(settings, spec), settings, spec)
        behaviour = QMIXBehaviour(settings, spec, algorithm.model.agent)
        super().__init__(behaviour, settings, spec, algorithm, episode_replay(settings, spec))

    def absorb(self, trajectory: Trajectory) -> None:
        ended_TE = trajectory.terminated_TE if self.settings.continuing_episode else trajectory.closing_TE
        state_TES = trajectory.state_TES[..., : self.spec.state_size]
        super().absorb(replace(trajectory, state_TES=state_TES, terminated_TE=ended_TE))

    def updates_due(self, env_steps: int) -> int:
        """In episodes, none are owed for the warm-up."""
        if self.settings.dataset:  # The loop then counts updates.
            return env_steps
        if (pace := self.settings.episodes_per_update) is None:
            return super().updates_due(env_steps)
        return (self.replay.n_added - self.settings.memory_warmup_size) // pace + 1

    def anneal(self, env_steps: int) -> None:
        super().anneal(env_steps)
        if span := self.settings.priority_anneal_steps:
            self.beta_left = max(0.0, 1 - env_steps / span)

    def learn(self, batch: EpisodeBatch, rng: np.random.Generator) -> Metrics:
        if self.settings.prioritised_replay:
            beta = 1 - self.beta_left * (1 - self.settings.priority_beta)
            batch = replace(batch, weight_R=batch.weight_R**beta)
        if self.settings.reward_scalarisation == "sum":
            batch = replace(batch, reward_R=batch.reward_R * self.spec.n_agents)
        if self.settings.standardise_rewards:
            reward_R, self.reward_moments = standardised(batch, self.reward_moments)
            batch = replace(batch, reward_R=reward_R)
        with rough_products(self.settings.bfloat16):
            return self._teach(batch, "priority_R")

    def faults(self, rng: np.random.Generator) -> Iterator[str]:
        yield from self.behaviour.call.faults(self.spec.n_agents, self.behaviour.inputs.size, rng)
        if not self.settings.prioritised_replay:
            return
        replayed = self.replay.sample(self.settings.batch_size, rng)
        batch = Batch(**vars(replayed), n_transitions=replayed.n_transitions, priority_R=None)
        batch.weight_R = replayed.weight_R.copy()  # so that the batch notes whether it is read
        self.alg.learn(batch)
        if batch.priority_R is None:
            yield "learn assigns no batch.priority_R; call super().learn, or drop --prioritised-replay"
        elif "weight_R" in batch.unread and self.settings.priority_beta:
            yield "the loss ignores batch.weight_R; multiply each row's by it, or give --priority-beta 0"
