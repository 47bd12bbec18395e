"""What a folder under `tasks/` offers the training loop, as `task.TASK`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from parl_apps.envs.contract import EnvSpec
from parl_apps.replay.contract import Replay
from parl_apps.tasks.settings import TrainSettings

if TYPE_CHECKING:
    from parl_apps.tasks.agent import TaskAgent

S = TypeVar("S", bound=TrainSettings)


@dataclass(frozen=True)
class Task(Generic[S]):
    """Importing a task loads neither Paddle nor Numba, so `--help` and users' mistakes answer at once."""

    name: str
    settings: type[S]
    misfit: Callable[[EnvSpec], str | None]
    """Why this algorithm cannot learn that game, or None if it can."""
    make_agent: Callable[[S, EnvSpec], TaskAgent]
    """First weights depend on the settings' seed alone."""
    make_replay: Callable[[S, EnvSpec, int], Replay]
    """The last argument is the number of slots over all actors."""
