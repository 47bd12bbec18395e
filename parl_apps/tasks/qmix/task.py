"""QMIX as the training loop sees it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from parl_apps.envs.contract import EnvSpec
from parl_apps.replay.contract import Replay
from parl_apps.tasks.contract import Task
from parl_apps.tasks.qmix.settings import QMIXSettings

if TYPE_CHECKING:
    from parl_apps.tasks.agent import TaskAgent


def _misfit(spec: EnvSpec) -> str | None:
    if not spec.discrete:
        return "its actions are continuous"
    if spec.pixels:
        return "its observations are pixels"
    if not spec.state_size:
        return "it has no global state for the mixer"
    return None


def _make_agent(settings: QMIXSettings, spec: EnvSpec) -> TaskAgent:
    from parl_apps.tasks.qmix.agent import QMIXAgent
    from parl_apps.tasks.qmix.algorithm import QMIX
    from parl_apps.tasks.qmix.model import build_model

    return QMIXAgent(QMIX(build_model(settings, spec), settings))


def _make_replay(settings: QMIXSettings, spec: EnvSpec, n_slots: int) -> Replay:
    from parl_apps.replay.episodes import EpisodeReplay

    return EpisodeReplay(
        spec,
        n_slots,
        capacity=settings.replay_buffer_size,
        max_bytes=settings.replay_memory_mb * 10**6,
        min_episodes=settings.memory_warmup_size,
        max_batch=settings.batch_size,
    )


TASK = Task(
    name="qmix",
    settings=QMIXSettings,
    misfit=_misfit,
    make_agent=_make_agent,
    make_replay=_make_replay,
)
