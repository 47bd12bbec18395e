"""A run that has been checked: every mistake that can be found before a process starts is found here."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from parl_apps.config.declared import declared_by
from parl_apps.config.presets import blaming_file, chosen_game, read_layers, settings_class, with_presets
from parl_apps.config.schema import ReplaySettings, TrainSettings
from parl_apps.envs.contract import EnvSpec
from parl_apps.envs.goals import own_threshold
from parl_apps.envs.lookup import describe, map_file
from parl_apps.envs.settings import facts_in, warn_of_idle_rewards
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
    settings = settings_class(task, config, flags)
    from_files: dict[str, Any] = {}
    flags = settings.by_field_name(flags)
    for path, values in read_layers(task, config).items():
        with blaming_file(path):
            if is_foreign(values, task.name, settings):
                file = translate(flat(values), task.name, settings, flags)
                _log.info("Settings: %s, read as %s's\n%s", path, file.project.name, file.account())
                values = file.settings
            from_files |= settings.by_field_name(values)
    if "facts" in from_files:
        # Another run's history is not this one's, and a map that is named anew is read anew.
        dropped = {"battle_rules", "map_content"} if "env" in flags else {"battle_rules"}
        from_files["facts"] = facts_in(from_files).model_dump(exclude=dropped, exclude_unset=True)
    return {**from_files, **flags}


def stored_settings(run: RunFolder) -> tuple[Task, Any]:
    name, values = read_config(run.config)
    with blaming_file(run.config):
        if name is None:
            raise UserError("task is missing")
        task = find_task(name)
        return task, task.settings.parse(values)


def _map_content(asked: TrainSettings) -> dict[str, Any] | None:
    """A run plays the map that it began with, whatever becomes of the file."""
    path, kept = map_file(asked.env), asked.facts.map_content
    if path is None:
        return None
    if kept is None:
        return read_yaml(path)
    with suppress(UserError):
        if read_yaml(path) == kept:
            return kept
    _log.warning("%s has changed or gone; the map_content that config.yaml holds is played", path)
    return kept


def _left_to_the_game(asked: TrainSettings, spec: EnvSpec) -> dict[str, Any]:
    rules = asked.facts.battle_rules
    if spec.rules_version and rules[-1:] != (spec.rules_version,):
        rules += (spec.rules_version,)
    facts = dict(asked.facts) | {"battle_rules": rules, "map_content": _map_content(asked)}
    values = dict(spec.settled) | asked.left_to(spec) | {"facts": facts}
    if asked.success_threshold is None and "success_threshold" not in asked.model_fields_set:
        values["success_threshold"] = own_threshold(spec, cut_short=bool(asked.max_episode_steps))
    return values


def starting_policy(task: Task, chosen: Mapping[str, Any]) -> PolicyRecipe | None:
    if (source := task.settings.some_of(chosen, "init_from").init_from) is None:
        return None
    told = FileSettings.some_of(chosen, "obs_last_action")
    start = open_policy(source, chosen_game(task, chosen), FileSettings(**dict(told)))
    if start.has_network and start.task is None:
        raise UserError(f"--init-from {source} can be played, but no stock network has its form")
    if start.task != task.name:
        raise UserError(f"--init-from {source} is not a {task.name} policy")
    return start


def _brought_along(task: Task, start: PolicyRecipe, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that give a policy's weights their meaning, and all that its own classes declare."""
    trained = start.settings
    names = list(trained.architecture)
    if not task.settings.some_of(chosen, "init_acting_only").init_acting_only:
        names += trained.critic_architecture
    if task.name not in TASK_NAMES:
        names += task.Settings.model_fields.keys() - ReplaySettings.model_fields.keys()
    for field, code in trained.own_code.items():
        if field in names and chosen.get(field, code) == code and (declared := declared_by(code)):
            names += declared.model_fields
    return {name: getattr(trained, name) for name in names}


@dataclass(frozen=True)
class Plan:
    task: Task
    settings: TrainSettings
    spec: EnvSpec
    memory_bytes: int
    """The most that it takes, beside its idle processes."""
    start: PolicyRecipe | None = None
    resuming: bool = False
    chosen: tuple[str, ...] = ()
    """In a new run, the settings that the user gave, and so no preset."""

    @classmethod
    def new(
        cls,
        task_name: str | type[Task],
        config: str | Path | None,
        flags: Mapping[str, Any],
        pinned: Mapping[str, Any] | None = None,
    ) -> "Plan":
        """`pinned` holds what the presets gave to earlier runs that this one must be like."""
        task = find_task(task_name)
        chosen = chosen_values(task, config, flags)
        if start := starting_policy(task, chosen):
            source = start.source if is_zoo(start.source) else str(Path(start.source).expanduser().absolute())
            facts = {**chosen.get("facts", {}), "input_layout": start.game.facts.input_layout}
            chosen = _brought_along(task, start, chosen) | chosen | {"init_from": source, "facts": facts}
        plan = cls.checked(task, with_presets(task, chosen, pinned), start)
        warn_of_idle_rewards(plan.settings)
        return replace(plan, chosen=tuple(chosen))

    @classmethod
    def checked(
        cls,
        task: Task,
        values: Mapping[str, Any],
        start: PolicyRecipe | None = None,
        *,
        resuming: bool = False,
    ) -> "Plan":
        """`values` are by field, and lack only what the game decides."""
        asked = task.settings.parse(values)  # so that a mistake does not wait for the game to open
        check_limits(asked)
        n_threads()
        spec = describe(asked)
        check_fit(task, spec)
        check_copies(asked, spec)
        settings = task.settings.parse({**values, **_left_to_the_game(asked, spec)})
        if settings.stop_when_solved and settings.success_threshold is None:
            raise UserError(f"--stop-when-solved needs a --success-threshold for {settings.env}")
        config_bytes(task.name, settings.model_dump(mode="json"))
        if settings.device == "gpu":
            select_device("gpu")
        memory_bytes = checked_memory_bytes(task, settings, spec)
        if task.name not in TASK_NAMES or settings.own_code:
            from parl_apps.training.dry_run import dry_run  # loads Paddle

            dry_run(task, settings, spec, resuming=resuming)
        return cls(task, settings, spec, memory_bytes, start, resuming)

    @property
    def label(self) -> str:
        """For the name of a new folder."""
        return f"{self.task.name.rpartition(':')[2]}-{Path(self.spec.name).name}"
