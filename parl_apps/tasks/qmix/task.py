"""QMIX as the training loop sees it."""

from typing import Any

from parl_apps.envs.contract import EnvSpec
from parl_apps.tasks.base.buffers import episode_replay
from parl_apps.tasks.base.contract import Task, Work, loaded_on_use, rivalry
from parl_apps.tasks.qmix.settings import QMIXSettings


class TASK(Task):
    Settings = QMIXSettings
    Behaviour = loaded_on_use("qmix.agent", "QMIXBehaviour")
    Learner = loaded_on_use("qmix.agent", "QMIXAgent")
    Appraiser = loaded_on_use("qmix.appraiser", "QMIXAppraiser")
    acting_part = "agent"

    def misfit(self, spec: EnvSpec) -> str | None:
        if spec.side_N:
            return rivalry(spec)
        if not spec.discrete:
            return "its actions are continuous"
        if spec.pixels:
            return "its observations are pixels"
        if not spec.state_size:
            return "it has no global state for the mixer"
        return None

    def score_meaning(self, settings: Any) -> str:
        return "probability" if settings.gives_logits else "value"

    def memory_bytes(self, settings: Any, spec: EnvSpec) -> int:
        return episode_replay(settings, spec).full_bytes

    def work(self, settings: Any, spec: EnvSpec) -> Work:
        rows = settings.batch_size * (spec.max_steps + 1) * spec.n_agents
        n_networks = 3 * (1 + (settings.offline_method == "icq"))  # a GRU has six such matrices
        return Work(rows, (settings.rnn_hidden_dim,) * 3, n_networks=n_networks)
