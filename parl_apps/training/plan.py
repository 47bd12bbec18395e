"""A run that has been checked: every mistake that can be found before a process starts is found here."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parl_apps.config.declared import declared_by
from parl_apps.config.presets import blaming_file, read_layers, resolve, settings_class
from parl_apps.config.schema import ReplaySettings, TrainSettings
from parl_apps.envs.contract import EnvSpec
from parl_apps.envs.goals import own_threshold
from parl_apps.envs.lookup import describe, map_file
from parl_apps.envs.settings import GameSettings, warn_of_idle_rewards
from parl_apps.errors import UserError
from parl_apps.interop.pymarl.reading import flat
from parl_apps.interop.pymarl.translate import is_foreign, translate
from parl_apps.interop.weights.contract import FileSettings
from parl_apps.nets.threads import n_threads
from parl_apps.policies.load import PolicyRecipe, open_policy
from parl_apps.policies.zoo import is_zoo
from parl_apps.runs.folder import RunFolder, config_bytes, read_config
from parl_apps.runtime.device import select_device
from parl_apps.settings import read_yaml
from parl_apps.tasks.base.contract import Task
from parl_apps.tasks.base.lookup import TASK_NAMES, check_fit, find_task
from parl_apps.training.limits import check_copies, check_limits
from parl_apps.training.memory import checked_memory_bytes

_log = logging.getLogger(__name__)


def chosen_values(task: Task, config: str | Path | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    """What the user asked for, by field: `config`, which may be another project's, and the flags over it."""
    settings, from_files = settings_class(task, config, flags), {}
    flags = settings.by_field_name(flags)
    for path, values in read_layers(task, config).items():
        with blaming_file(path):
            if is_foreign(values, task.name, settings):
                file = translate(flat(values), task.name, settings, flags)
                _log.info("Settings: %s, read as %s's\n%s", path, file.project.name, file.account())
                values = file.settings
            from_files |= settings.by_field_name(values)
    if "env" in flags:  # a map that is named anew is read anew
        from_files.pop("map_content", None)
    return {**from_files, **flags}


def stored_settings(run: RunFolder) -> tuple[Task, Any]:
    name, values = read_config(run.config)
    try:
        if name is None:
            raise UserError("task is missing")
        task = find_task(name)
        return task, task.settings.parse(values)
    except UserError as error:
        raise UserError(f"{run.config}: {error}") from None


def _with_its_map(settings: TrainSettings) -> TrainSettings:
    """A run plays the map that it began with, whatever becomes of the file."""
    path = map_file(settings.env)
    if path is None or settings.map_content is None:
        return settings.model_copy(update={"map_content": path and read_yaml(path)})
    with suppress(UserError):
        if read_yaml(path) == settings.map_content:
            return settings
    _log.warning("%s has changed or gone; the map_content that the settings hold is played", path)
    return settings


def starting_policy(task: Task, settings: TrainSettings) -> PolicyRecipe | None:
    if settings.init_from is None:
        return None
    told = FileSettings(**settings.model_dump(include={"obs_last_action"}, exclude_unset=True))
    # Weights keep the input layout that they were trained with.
    game = set(GameSettings.model_fields) - ({"input_layout"} - settings.model_fields_set)
    start = open_policy(settings.init_from, settings.model_dump(include=game), told)
    if start.has_network and start.task is None:
        raise UserError(f"--init-from {settings.init_from} can be played, but no stock network has its form")
    if start.task != task.name:
        raise UserError(f"--init-from {settings.init_from} is not a {task.name} policy")
    return start


def _architecture(task: Task, trained: TrainSettings, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that give a policy's weights their meaning, and all that its own classes declare."""
    names = list(trained.architecture)
    if task.name not in TASK_NAMES:
        names += task.Settings.model_fields.keys() - ReplaySettings.model_fields.keys()
    for field, code in trained.own_code.items():
        if (
            field in trained.architecture
            and chosen.get(field, code) == code
            and (declared := declared_by(code))
        ):
            names += declared.model_fields
    return {name: getattr(trained, name) for name in names}


@dataclass(frozen=True)
class Plan:
    task: Task
    settings: TrainSettings
    spec: EnvSpec
    memory_bytes: int
    """The most that it takes, beside its idle processes."""
    start: PolicyRecipe | None

    @classmethod
    def new(cls, task_name: str | type[Task], config: str | Path | None, flags: Mapping[str, Any]) -> "Plan":
        task = find_task(task_name)
        chosen = chosen_values(task, config, flags)
        settings = resolve(task, chosen)
        if start := starting_policy(task, settings):
            shape = _architecture(task, start.settings, chosen) | {"input_layout": start.game.input_layout}
            source = start.source if is_zoo(start.source) else str(Path(start.source).expanduser().absolute())
            settings = resolve(task, {**shape, **chosen, "init_from": source})
        warn_of_idle_rewards(settings)
        return cls.checked(task, settings, start)

    @classmethod
    def checked(cls, task: Task, settings: TrainSettings, start: PolicyRecipe | None) -> "Plan":
        check_limits(settings)
        n_threads()
        settings = _with_its_map(settings)
        spec = describe(settings)
        check_fit(task, spec)
        check_copies(settings, spec)
        settled = {"battle_rules": (), **dict(spec.settled)}
        if settings.success_threshold is None and "success_threshold" not in settings.model_fields_set:
            settled["success_threshold"] = own_threshold(spec, cut_short=bool(settings.max_episode_steps))
        settings = settings.model_copy(update=settled).fitted_to(spec)
        if settings.stop_when_solved and settings.success_threshold is None:
            raise UserError(f"--stop-when-solved needs a --success-threshold for {settings.env}")
        config_bytes(task.name, settings.model_dump(mode="json"))
        if settings.device == "gpu":
            select_device("gpu")
        memory_bytes = checked_memory_bytes(task, settings, spec)
        if task.name not in TASK_NAMES or settings.own_code:
            from parl_apps.training.dry_run import rehearse  # loads Paddle

            rehearse(task, settings, spec)
        return cls(task, settings, spec, memory_bytes, start)

    @property
    def label(self) -> str:
        """For the name of a new folder."""
        return f"{self.task.name.rpartition(':')[2]}-{Path(self.spec.name).name}"
