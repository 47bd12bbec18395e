"""Play within the game's action bounds, with Ornstein-Uhlenbeck noise to explore."""

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats, Step
from parl_apps.nets.bounded import ActionBounds, Bounded
from parl_apps.nets.tensors import as_array, as_tensor
from parl_apps.replay.transitions import TransitionBatch
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.checks import check_signature, owner_of, shaped
from parl_apps.tasks.base.contract import Behaviour, Extras
from parl_apps.tasks.base.learner import ReplayLearner
from parl_apps.tasks.base.metrics import Metrics
from parl_apps.tasks.base.plugins import make_algorithm
from parl_apps.tasks.ddpg.algorithm import DDPG
from parl_apps.tasks.ddpg.model import build_model
from parl_apps.tasks.ddpg.settings import DDPGSettings

TARGET_NOISE_LIMIT = 2.5
"""In standard deviations (Fujimoto et al., 2018)."""


class _Numbered(paddle.nn.Layer):
    """An actor for rows that hold each game's agents in order, and no ids."""

    def __init__(self, actor: paddle.nn.Layer, spec: EnvSpec) -> None:
        super().__init__()
        self.actor, self._shape = actor, [spec.n_agents, spec.obs_shape[0]]

    def forward(self, obs_BO: paddle.Tensor) -> paddle.Tensor:
        return self.actor(_with_ids(obs_BO.reshape([-1, *self._shape])))


def _with_ids(obs_ENO: paddle.Tensor) -> paddle.Tensor:
    id_ENN = paddle.ones_like(obs_ENO[:, :, :1]) * paddle.eye(obs_ENO.shape[1])
    return paddle.concat([obs_ENO, id_ENN], axis=2).flatten(0, 1)


class DDPGBehaviour(Behaviour):
    """Each agent's memory is its own noise, less the mean."""

    def __init__(self, settings: DDPGSettings, spec: EnvSpec, whole: parl.Model | None = None) -> None:
        whole = build_model(settings, spec, with_critic=False) if whole is None else whole
        whole.eval()
        self.model, self.memory_size, self.bounds = whole.actor_model, spec.n_actions, ActionBounds(spec)
        self._policy, self._owner, self._settings = whole.policy, owner_of("model", settings), settings
        check_signature(self._owner, "policy", self._policy, "obs")
        self.inputs = settings.inputs(spec)

    def _call(self, obs_BO: paddle.Tensor) -> paddle.Tensor:
        shape = obs_BO.shape[0], self.memory_size
        return shaped(self._owner, "policy", self._policy(obs_BO), "[batch, actions]", *shape)

    def scores(self, obs_ENO: paddle.Tensor, step: Step, memory_ENM: Floats) -> paddle.Tensor:
        input_BI = _with_ids(obs_ENO) if self.inputs.agent_id else obs_ENO.flatten(0, 1)
        return self._call(input_BI).reshape([*obs_ENO.shape[:2], -1])

    def act(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float | None
    ) -> tuple[Array, Floats, Extras]:
        with paddle.no_grad():
            unit_BA = as_array(self._call(as_tensor(self.inputs.rows(step.obs_ENO))))
        unit_ENA, settings = unit_BA.reshape(*step.obs_ENO.shape[:2], -1), self._settings
        if exploration is not None:
            kick_ENA = settings.noise_sigma * rng.standard_normal(memory_ENM.shape, np.float32)
            memory_ENM = (1 - settings.noise_theta) * memory_ENM + kick_ENA
            unit_ENA = unit_ENA + (exploration * (settings.noise_mean + memory_ENM)).astype(np.float32)
        return self.bounds.from_unit(unit_ENA), memory_ENM, {}

    def for_inference(self, spec: EnvSpec) -> tuple[paddle.nn.Layer, dict[str, tuple[int, ...]]]:
        if self.inputs.agent_id and not spec.kind_N:
            return Bounded(_Numbered(self.model, spec), self.bounds), {"obs": spec.obs_shape}
        return Bounded(self.model, self.bounds), {"obs": (self.inputs.size,)}


class DDPGAgent(ReplayLearner):
    alg: DDPG
    behaviour: DDPGBehaviour

    def __init__(self, settings: DDPGSettings, spec: EnvSpec) -> None:
        algorithm = make_algorithm(DDPG, build_model(settings, spec), settings, spec)
        super().__init__(DDPGBehaviour(settings, spec, algorithm.model), settings, spec, algorithm)

    def learn(self, batch: TransitionBatch, rng: np.random.Generator) -> Metrics:
        settings, inputs, noise_BA = self.settings, self.behaviour.inputs, None
        if settings.td3 and settings.target_noise:
            noise_BA = rng.standard_normal(batch.action_B.shape, np.float32)
            noise_BA = settings.target_noise * noise_BA.clip(-TARGET_NOISE_LIMIT, TARGET_NOISE_LIMIT)

        def rows(obs_BO: Floats) -> Floats:
            return (
                inputs.rows(obs_BO.reshape(-1, self.spec.n_agents, inputs.n_obs))
                if inputs.agent_id
                else obs_BO
            )

        return self._teach(
            batch,
            "priority_B",
            obs_BO=rows(batch.obs_BO),
            next_obs_BO=rows(batch.next_obs_BO),
            action_B=self.behaviour.bounds.to_unit(batch.action_B),
            target_noise_BA=noise_BA,
        )
