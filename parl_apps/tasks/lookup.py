"""The tasks by name. A new algorithm is one more folder, and its name here."""

import importlib
from typing import Any

from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError, unknown_name
from parl_apps.tasks.contract import Task

TASK_NAMES = ("qmix", "dqn", "ddpg")


def find_task(name: str) -> Task[Any]:
    if name not in TASK_NAMES:
        raise unknown_name("task", name, TASK_NAMES)
    task: Task[Any] = importlib.import_module(f"parl_apps.tasks.{name}.task").TASK
    return task


def check_fit(task: Task[Any], spec: EnvSpec) -> None:
    reason = task.misfit(spec)
    if reason is None:
        return
    fitting = [f"`{name} --env {spec.name}`" for name in TASK_NAMES if find_task(name).misfit(spec) is None]
    mend = f"use {' or '.join(fitting)}" if fitting else "no other command fits it either"
    raise UserError(f"{task.name} cannot play {spec.name}: {reason.rstrip('.')}; {mend}")
