"""DQN as the training loop sees it."""

from typing import Any

from parl_apps.envs.contract import EnvSpec
from parl_apps.tasks.base.buffers import transition_replay
from parl_apps.tasks.base.contract import Task, loaded_on_use, rivalry
from parl_apps.tasks.dqn.settings import DQNSettings

SMALLEST_PICTURE = 36
"""Below this many pixels a side, the Nature CNN's convolutions leave nothing."""


class TASK(Task):
    Settings = DQNSettings
    Behaviour = loaded_on_use("dqn.agent", "DQNBehaviour")
    Learner = loaded_on_use("dqn.agent", "DQNAgent")

    def misfit(self, spec: EnvSpec) -> str | None:
        if spec.side_N:
            return rivalry(spec)
        if not spec.discrete:
            return "its actions are continuous, and DQN chooses among discrete ones"
        if spec.pixels and min(spec.obs_shape[1:]) < SMALLEST_PICTURE:
            return f"its pictures are under the {SMALLEST_PICTURE} pixels a side that DQN's convolutions need"
        return None

    def score_meaning(self, settings: Any) -> str:
        return "value"

    def memory_bytes(self, settings: Any, spec: EnvSpec) -> int:
        return transition_replay(settings, spec).full_bytes
