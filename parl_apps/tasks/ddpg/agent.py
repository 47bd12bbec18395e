"""Play within the game's action bounds, with Ornstein-Uhlenbeck noise to explore."""

from dataclasses import replace

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats, Step
from parl_apps.nets.bounded import ActionBounds, Bounded
from parl_apps.nets.fused import ddpg as fused
from parl_apps.nets.tensors import parameter_views
from parl_apps.replay.transitions import TransitionBatch
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.building import check_signature, make_algorithm, shaped
from parl_apps.tasks.contract import Behaviour, Extras
from parl_apps.tasks.ddpg.algorithm import DDPG
from parl_apps.tasks.ddpg.model import Actor, build_model
from parl_apps.tasks.ddpg.settings import DDPGSettings
from parl_apps.tasks.fusion import checked_on_first_use, obstacle
from parl_apps.tasks.learner import ReplayLearner
from parl_apps.tasks.metrics import Metrics


class DDPGBehaviour(Behaviour):
    """A game's agents share the actor. Each one's memory is its own noise, less the mean."""

    def __init__(self, settings: DDPGSettings, spec: EnvSpec, whole: parl.Model | None = None) -> None:
        whole = build_model(settings, spec, with_critic=False) if whole is None else whole
        whole.eval()
        self.model, self.memory_size, self.bounds = whole.actor_model, spec.n_actions, ActionBounds(spec)
        self._policy, self._owner, self._settings = whole.policy, f"model {settings.model}", settings
        check_signature(self._owner, "policy", self._policy, "obs")
        can_fuse = not (settings.model or obstacle(self.model, Actor, fused.MIRRORS))
        self._unit_actions = checked_on_first_use(
            self._forward, fused.actions(parameter_views(self.model)) if can_fuse else None
        )

    def _call(self, obs_BO: paddle.Tensor) -> paddle.Tensor:
        shape = obs_BO.shape[0], self.memory_size
        return shaped(self._owner, "policy", self._policy(obs_BO), "[batch, actions]", *shape)

    def _forward(self, obs_BO: Floats) -> Floats:
        with paddle.no_grad():
            return self._call(paddle.to_tensor(obs_BO)).numpy()

    def scores(self, obs_ENO: paddle.Tensor, step: Step, memory_ENM: Floats) -> paddle.Tensor:
        return self._call(obs_ENO.flatten(0, 1)).reshape([*obs_ENO.shape[:2], -1])

    def act(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float | None
    ) -> tuple[Array, Floats, Extras]:
        obs_BO = step.obs_ENO.reshape(-1, step.obs_ENO.shape[-1]).astype(np.float32, copy=False)
        unit_ENA, settings = self._unit_actions(obs_BO).reshape(*step.obs_ENO.shape[:2], -1), self._settings
        if exploration is not None:
            kick_ENA = settings.noise_sigma * rng.standard_normal(memory_ENM.shape, np.float32)
            memory_ENM = (1 - settings.noise_theta) * memory_ENM + kick_ENA
            unit_ENA = unit_ENA + (exploration * (settings.noise_mean + memory_ENM)).astype(np.float32)
        return self.bounds.from_unit(unit_ENA), memory_ENM, {}

    def for_inference(self, spec: EnvSpec) -> tuple[paddle.nn.Layer, dict[str, tuple[int, ...]]]:
        return Bounded(self.model, self.bounds), {"obs": spec.obs_shape}


class DDPGAgent(ReplayLearner):
    alg: DDPG
    behaviour: DDPGBehaviour

    def __init__(self, settings: DDPGSettings, spec: EnvSpec) -> None:
        algorithm = make_algorithm(DDPG, build_model(settings, spec), settings, spec)
        super().__init__(DDPGBehaviour(settings, spec, algorithm.model), settings, spec, algorithm)

    def learn(self, batch: TransitionBatch, rng: np.random.Generator) -> Metrics:
        batch = replace(batch, action_B=self.behaviour.bounds.to_unit(batch.action_B))
        return self.alg.learn(batch.as_network_input(self.settings.obs_noise, rng), rng)
