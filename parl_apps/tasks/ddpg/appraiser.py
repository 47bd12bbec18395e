"""Each agent's value of its action by the run's critic."""

from typing import Any

from parl_apps.envs.contract import Array, EnvSpec, Floats, Step
from parl_apps.nets.bounded import ActionBounds
from parl_apps.nets.tensors import as_tensor
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.appraiser import Appraiser
from parl_apps.tasks.ddpg.model import CriticCall, build_model
from parl_apps.tasks.ddpg.settings import DDPGSettings


class DDPGAppraiser(Appraiser):
    about = (
        "The run's critic values each agent's action, and the team's value is their mean. Of TD3's two "
        "critics, the lower is shown."
    )

    def __init__(self, settings: DDPGSettings, spec: EnvSpec) -> None:
        self.model, self.discount = build_model(settings, spec), settings.gamma
        self._critic = CriticCall(self.model, settings, spec)
        self._inputs, self._bounds = settings.inputs(spec), ActionBounds(spec)

    def appraise(
        self, step: Step, memory_ENM: Floats, action_EN: Array, carried: dict[str, Any]
    ) -> tuple[float | None, Floats]:
        obs_BO, unit_BA = self._inputs.rows(step.obs_ENO), self._bounds.to_unit(action_EN[0])
        with paddle.no_grad():
            return None, self._critic(as_tensor(obs_BO), as_tensor(unit_BA)).numpy().min(axis=1)
