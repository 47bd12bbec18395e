"""Each agent's value by the run's critic."""

from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats, Step
from parl_apps.nets.tensors import as_tensor
from parl_apps.replay.trajectory import Trajectory
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.appraiser import Appraiser
from parl_apps.tasks.ppo.agent import PPOBehaviour
from parl_apps.tasks.ppo.mat import MATBehaviour
from parl_apps.tasks.ppo.model import PPOModel
from parl_apps.tasks.ppo.settings import PPOSettings
from parl_apps.tasks.ppo.transformer import MATModel


class PPOAppraiser(Appraiser):
    model: PPOModel
    about = (
        "The run's critic gives each agent a value, and the team's is their mean. It learned them with "
        "actions drawn by their probabilities, and here the likeliest is always taken."
    )

    def __init__(self, settings: PPOSettings, spec: EnvSpec) -> None:
        self.model, self.discount = PPOModel(settings, spec), settings.gamma
        self._behaviour = PPOBehaviour(settings, spec, self.model.actor)

    def appraise(
        self, step: Step, memory_ENM: Floats, action_EN: Array, carried: dict[str, Any]
    ) -> tuple[float | None, Floats]:
        """A critic keeps its memory from before a round's last row, so it is given this row twice."""
        critic, no_TE = self.model.critic, np.zeros((2, 1), bool)
        arrays: list[Array] = [step.obs_ENO, step.state_ES, step.mask_ENA, action_EN, step.reward_EN]
        obs_TENO, state_TES, mask_TENA, action_TEN, reward_TEN = (np.stack([each, each]) for each in arrays)
        rows = Trajectory(obs_TENO, state_TES, mask_TENA, action_TEN, reward_TEN, no_TE, no_TE, no_TE)
        view_RNI = critic._views(rows, self._behaviour.last_actions(memory_ENM.repeat(2, axis=0)))
        scaled_RNI = critic.scaled.applied(view_RNI.reshape(-1, view_RNI.shape[2])).reshape(view_RNI.shape)
        critic.memory_SH = carried.get("memory")
        output_RNV, _ = critic._outputs(scaled_RNI, no_TE)
        carried["memory"], (mean_N, std_N) = critic.memory_SH, critic.returns.mean_and_std()
        return None, mean_N + std_N * output_RNV[0].ravel()


class MATAppraiser(Appraiser):
    model: MATModel
    about = f"{PPOAppraiser.about} An agent's probabilities are those after the earlier agents have chosen."

    def __init__(self, settings: PPOSettings, spec: EnvSpec) -> None:
        self.model, self.discount = MATModel(settings, spec), settings.gamma
        self._behaviour = MATBehaviour(settings, spec, self.model.actor)

    def appraise(
        self, step: Step, memory_ENM: Floats, action_EN: Array, carried: dict[str, Any]
    ) -> tuple[float | None, Floats]:
        actor, (mean_N, std_N) = self.model.actor, self.model.returns.mean_and_std()
        with paddle.no_grad():
            code_BH = actor.encode(actor.scaled(as_tensor(self._behaviour.inputs(step.obs_ENO, memory_ENM))))
            return None, mean_N + std_N * self.model.critic(code_BH).numpy().ravel()
