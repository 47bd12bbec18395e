"""The tasks by name. A new stock algorithm is one more folder, and its name here."""

import importlib
from collections.abc import Mapping
from typing import Any

from parl_apps import user_code
from parl_apps.config.declared import TaskName, checked_declaration, joined, with_shared_checks
from parl_apps.config.schema import ReplaySettings, TrainSettings
from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError, unknown_name
from parl_apps.tasks.base.contract import Task

TASK_NAMES = ("qmix", "ppo", "dqn", "ddpg")


def _users_task(name: str) -> Any:
    # Its class may come pickled from another process, and refer to PARL.
    importlib.import_module("parl_apps.runtime.backend")
    kind = user_code.find(name, Task)
    if not (isinstance(kind, type) and issubclass(kind, Task)):
        raise UserError(f"{name} must be a subclass of api.Task")
    if missing := [part for part in ("Behaviour", "Learner") if not hasattr(kind, part)]:
        raise UserError(f"task {name} lacks {' and '.join(missing)}; docs/own-method.md shows a whole task")
    return kind


def find_task(name: str | type[Task]) -> Task:
    """A stock task's name, `MODULE:TASK`, or the class itself."""
    name = name if isinstance(name, str) else user_code.name_for(name)
    if ":" in name:
        task = _users_task(name)()
    elif name in TASK_NAMES:
        task = importlib.import_module(f"parl_apps.tasks.{name}.task").TASK()
    else:
        raise unknown_name("task", name, TASK_NAMES)
    declared = checked_declaration(name, task.Settings)
    if ":" in name:
        declared = with_shared_checks(
            declared, ReplaySettings if issubclass(declared, ReplaySettings) else TrainSettings
        )
    origin = TaskName(name, find_task)
    task.name, task.settings = name, joined(origin, joined(origin, TrainSettings, declared))
    return task


def stock_settings(task_name: str) -> Any:
    """The settings that a task has before any user's code is imported."""
    return ReplaySettings if ":" in task_name else find_task(task_name).settings


def stored_values(task_name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """A run's settings as JSON holds them, with no user's code imported: the settings of that stay text."""
    if ":" in task_name:
        shared = {key: value for key, value in values.items() if key in TrainSettings.model_fields}
        return {**values, **TrainSettings.parse(shared).model_dump(mode="json")}
    settings = find_task(task_name).settings.parse_stored(values, importing=False)
    return {**(values if settings.own_code else {}), **settings.model_dump(mode="json")}


def check_fit(task: Task, spec: EnvSpec) -> None:
    reason = task.misfit(spec)
    if reason is None:
        return
    game = spec.name + " --opponent rival" * bool(spec.rules_version and spec.side_N)
    fitting = [f"`{name} --env {game}`" for name in TASK_NAMES if find_task(name).misfit(spec) is None]
    mend = f"use {' or '.join(fitting)}" if fitting else "no other command fits it either"
    raise UserError(f"{task.name} cannot play {spec.name}: {reason.rstrip('.')}; {mend}")


def method_name(task_name: str, settings: Mapping[str, Any]) -> str:
    """What a run is called in reports. One with a user's class never passes for a stock one."""
    variants = {"vdn": "VDN", "none": "IQL", "qplex": "QPLEX", "qplex-exp": "QPLEX-exp"}
    name = variants.get(settings.get("mixer", ""), "TD3" if settings.get("td3") else task_name.upper())
    if task_name == "ppo" and settings.get("team_method") in ("happo", "mat"):
        name = settings["team_method"].upper()
    elif task_name == "ppo" and settings.get("critic") in ("central", "local"):
        name = "MAPPO" if settings["critic"] == "central" else "IPPO"
    elif task_name == "ddpg" and settings.get("critic") == "central":
        name = f"MA{name}"
    elif (
        task_name == "qmix" and settings.get("dataset") and (method := settings["offline"].upper()) != "NONE"
    ):
        name = method if method == "BC" else f"{name}+{method}"
    algorithm, *networks = (str(settings.get(field)) for field in ("algorithm", "mixer", "model"))
    whole = task_name if ":" in task_name else algorithm if ":" in algorithm else name
    classes = [whole, *(network for network in networks if ":" in network)]
    agent = settings.get("agent", "flat")
    classes += [agent] * (task_name in TASK_NAMES and agent != "flat")
    classes += ["messages"] * (task_name in TASK_NAMES and settings.get("messages", "none") != "none")
    return "+".join(code.partition("#")[0].rpartition(":")[2].rpartition(".")[2] for code in classes)
