"""A run that has been checked: every mistake that can be found before a process starts is found here."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parl_apps.envs.contract import EnvSpec
from parl_apps.envs.lookup import describe
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError
from parl_apps.policies.recipe import PolicyRecipe, open_policy
from parl_apps.replay.contract import Replay
from parl_apps.runtime.device import select_device
from parl_apps.tasks.contract import Task
from parl_apps.tasks.lookup import check_fit, find_task
from parl_apps.tasks.presets import chosen_values, resolve
from parl_apps.tasks.settings import TrainSettings
from parl_apps.training.memory import make_replay_that_fits


def starting_policy(task: Task[Any], settings: TrainSettings) -> PolicyRecipe | None:
    if settings.init_from is None:
        return None
    start = open_policy(settings.init_from, settings.model_dump(include=set(GameSettings.model_fields)))
    if start.task != task.name:
        raise UserError(f"--init-from {settings.init_from} is not a {task.name} policy")
    return start


@dataclass(frozen=True)
class Plan:
    task: Task[Any]
    settings: TrainSettings
    spec: EnvSpec
    replay: Replay
    start: PolicyRecipe | None

    @classmethod
    def new(cls, task_name: str, config: str | Path | None, flags: Mapping[str, Any]) -> "Plan":
        task = find_task(task_name)
        chosen = chosen_values(task, config, flags)
        settings = resolve(task, chosen)
        if start := starting_policy(task, settings):
            shape = {name: getattr(start.settings, name) for name in ("model", *settings.architecture)}
            source = str(Path(start.source).expanduser().absolute())
            settings = resolve(task, {**shape, **chosen, "init_from": source})
        return cls.checked(task, settings, start)

    @classmethod
    def checked(cls, task: Task[Any], settings: TrainSettings, start: PolicyRecipe | None) -> "Plan":
        if settings.memory_warmup_size > settings.replay_buffer_size:
            raise UserError(
                f"memory_warmup_size ({settings.memory_warmup_size:,}) is more than replay_buffer_size "
                f"({settings.replay_buffer_size:,}), so learning cannot start; lower --memory-warmup-size"
            )
        if settings.stop_when_solved and settings.success_threshold is None:
            raise UserError(f"--stop-when-solved needs a --success-threshold for {settings.env}")
        spec = describe(settings)
        check_fit(task, spec)
        if settings.device == "gpu":
            select_device("gpu")
        return cls(task, settings, spec, make_replay_that_fits(task, settings, spec), start)

    @property
    def label(self) -> str:
        """For the name of a new folder."""
        return f"{self.task.name}-{Path(self.spec.name).name}"
