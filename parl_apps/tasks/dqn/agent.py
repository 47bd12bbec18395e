"""Epsilon-greedy play among the available actions."""

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats, Step, network_input
from parl_apps.nets.returns import best_actions
from parl_apps.nets.tensors import as_array, as_tensor
from parl_apps.replay.transitions import TransitionBatch
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.checks import check_forward, owner_of, shaped
from parl_apps.tasks.base.contract import Behaviour, Extras
from parl_apps.tasks.base.learner import ReplayLearner
from parl_apps.tasks.base.metrics import Metrics
from parl_apps.tasks.base.plugins import make_algorithm
from parl_apps.tasks.dqn.algorithm import DQN
from parl_apps.tasks.dqn.model import build_model
from parl_apps.tasks.dqn.settings import DQNSettings


class DQNBehaviour(Behaviour):
    """In a game of several agents, each acts on its own observation through the one network."""

    def __init__(self, settings: DQNSettings, spec: EnvSpec, model: parl.Model | None = None) -> None:
        self.model = model = build_model(settings, spec) if model is None else model
        self._owner, self._spec = owner_of("model", settings), spec
        check_forward(self._owner, model, "obs")

    def _call(self, obs_BO: paddle.Tensor) -> paddle.Tensor:
        shape = obs_BO.shape[0], self._spec.n_actions
        return shaped(self._owner, "forward", self.model(obs_BO), "[batch, actions]", *shape)

    def scores_alone(self, obs_BO: Array, spec: EnvSpec) -> Floats:
        with paddle.no_grad():
            return as_array(self._call(as_tensor(network_input(obs_BO).astype(np.float32, copy=False))))

    def scores(self, obs_ENO: paddle.Tensor, step: Step, memory_ENM: Floats) -> paddle.Tensor:
        return self._call(obs_ENO.flatten(0, 1)).reshape([*obs_ENO.shape[:2], -1])

    def act(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float | None
    ) -> tuple[Array, Floats, Extras]:
        q_BA = self.scores_alone(step.obs_ENO.reshape(-1, *step.obs_ENO.shape[2:]), self._spec)
        action_EN = best_actions(q_BA.reshape(step.mask_ENA.shape), step.mask_ENA)
        if exploration is not None:
            random_EN = best_actions(rng.random(step.mask_ENA.shape, np.float32), step.mask_ENA)
            action_EN = np.where(rng.random(action_EN.shape) < exploration, random_EN, action_EN)
        return action_EN, memory_ENM, {}


class DQNAgent(ReplayLearner):
    alg: DQN

    def __init__(self, settings: DQNSettings, spec: EnvSpec) -> None:
        algorithm = make_algorithm(DQN, build_model(settings, spec), settings, spec)
        super().__init__(DQNBehaviour(settings, spec, algorithm.model), settings, spec, algorithm)

    def learn(self, batch: TransitionBatch, rng: np.random.Generator) -> Metrics:
        return self._teach(batch, "priority_B")
