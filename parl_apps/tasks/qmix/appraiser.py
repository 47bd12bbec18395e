"""The team's value by the run's mixer, and what each agent adds to it."""

from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats, Step
from parl_apps.nets.batch import Batch
from parl_apps.nets.tensors import as_array, as_tensor
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.appraiser import Appraiser
from parl_apps.tasks.qmix.agent import QMIXBehaviour
from parl_apps.tasks.qmix.model import QMIXModel
from parl_apps.tasks.qmix.settings import QMIXSettings

_MIXED = (
    "The team's value is what the run's mixer makes of the chosen actions' values. An agent's share is how "
    "far that would fall if its own values were 0; only under VDN do the shares add up to the whole."
)
_UNMIXED = (
    "This run has no mixer. Each agent's own value of its action is shown, and the team's is their mean."
)


class QMIXAppraiser(Appraiser):
    model: QMIXModel

    def __init__(self, settings: QMIXSettings, spec: EnvSpec) -> None:
        spec = settings.as_the_mixer_sees(spec)
        self.model, self._spec, self._is_mixed = QMIXModel(settings, spec), spec, settings.mixer != "none"
        self._behaviour = QMIXBehaviour(settings, spec, self.model.agent)
        self.about = _MIXED if self._is_mixed else _UNMIXED
        is_rescaled = settings.standardise_rewards or settings.reward_scalarisation == "sum"
        self.discount = None if is_rescaled else settings.gamma
        self.lack = (
            "This run imitates a dataset, so its scores are not values." if settings.gives_logits else None
        )

    def appraise(
        self, step: Step, memory_ENM: Floats, action_EN: Array, carried: dict[str, Any]
    ) -> tuple[float | None, Floats]:
        """Row 0 is the moment as it is, and row 1 + n leaves out agent n."""
        n_agents = self._spec.n_agents

        def rows(array_E: Array) -> Array:
            return array_E.repeat(1 + n_agents, axis=0)

        with paddle.no_grad():
            q_RNA = rows(as_array(self._behaviour.scores(as_tensor(step.obs_ENO), step, memory_ENM)))
            hidden_RNH = rows(
                self._behaviour.act(step, memory_ENM, np.random.default_rng(0), None)[1][..., :-1]
            )
            q_RNA[1:][np.diag_indices(n_agents)] = 0
            state_RS = rows(step.state_ES[:, : self._spec.state_size])
            batch = Batch(state_RS=state_RS, mask_RNA=rows(step.mask_ENA), obs_RNO=rows(step.obs_ENO))
            value_RV = self.model.mix(as_tensor(q_RNA), as_tensor(hidden_RNH), rows(action_EN), batch).numpy()
        return (
            (float(value_RV[0, 0]), value_RV[0, 0] - value_RV[1:, 0])
            if self._is_mixed
            else (None, value_RV[0])
        )
