"""A run that has been checked: every mistake that can be found before a process starts is found here."""

import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from parl_apps.adversaries.lookup import adversaries_of
from parl_apps.config import trust
from parl_apps.config.presets import blaming_file, with_presets
from parl_apps.config.schema import BattleSettings, TrainSettings
from parl_apps.envs.contract import EnvSpec
from parl_apps.envs.goals import own_threshold
from parl_apps.envs.lookup import canonical_name, describe, idle_options, map_file
from parl_apps.envs.settings import facts_in
from parl_apps.errors import UserError
from parl_apps.nets.threads import n_threads
from parl_apps.nets.unit_columns import with_units_of
from parl_apps.policies.load import PolicyRecipe
from parl_apps.policies.opponents import is_unchanged, with_opponents
from parl_apps.runs.folder import RunFolder, config_bytes, read_config
from parl_apps.runtime.device import select_device
from parl_apps.settings import read_yaml, refuse_idle
from parl_apps.tasks.base.contract import Task
from parl_apps.tasks.base.lookup import TASK_NAMES, check_fit, find_task, stock_settings
from parl_apps.training.chosen import Chosen, bring_along, chosen_values, starting_policy
from parl_apps.training.limits import check_copies, check_limits
from parl_apps.training.memory import checked_memory_bytes
from parl_apps.training.offline import data_facts, with_recorded_game
from parl_apps.training.own_code import with_todays_code
from parl_apps.training.own_reads import read_by_own_code

_log = logging.getLogger(__name__)


def stored_settings(run: RunFolder) -> tuple[Task, Any]:
    name, values = read_config(run.config)
    with blaming_file(run.config):
        if name is None:
            raise UserError("task is missing")
        trust.check("it", trust.in_run(name, values, stock_settings(name)))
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


def _left_to_the_game(task: Task, asked: TrainSettings, spec: EnvSpec, resuming: bool) -> dict[str, Any]:
    rules = asked.facts.battle_rules
    if spec.rules_version and rules[-1:] != (spec.rules_version,):
        rules += (spec.rules_version,)
    facts = dict(asked.facts) | {"battle_rules": rules, "map_content": _map_content(asked)}
    facts["code"] = with_todays_code(task.name, asked)
    values = dict(spec.settled) | asked.left_to(spec)
    facts["data"] = data_facts(asked, spec, resuming=resuming) if asked.dataset_in(vars(asked)) else None
    if asked.facts.unit_types or spec.maps or getattr(asked, "agent", None) == "any-map":
        facts["unit_types"] = with_units_of(spec.maps or [spec], asked.facts.unit_types)
    values |= {"facts": facts, "opponent": asked.opponent}
    if asked.success_threshold is None and "success_threshold" not in asked.model_fields_set:
        values["success_threshold"] = own_threshold(spec, cut_short=bool(asked.max_episode_steps))
    return values


def _spanning_the_run(asked: TrainSettings) -> dict[str, Any]:
    """A learning rate's span that the user did not give lasts as long as the run."""
    provenance, span = asked.provenance, asked.lr_anneal_steps
    if span is None or "lr_anneal_steps" in provenance.given:
        return {}
    shortest = provenance.shortest_span or span
    provenance = provenance.model_copy(update={"shortest_span": shortest})
    return {"lr_anneal_steps": max(shortest, asked.steps), "provenance": provenance}


def _without_other_games(task: Task, chosen: Chosen) -> dict[str, str]:
    """Takes out what was derived from another game, and other games' options. Returns why those are idle."""
    values = chosen.values
    env = canonical_name(str(values["env"])) if "env" in values else task.settings.defaults().get("env")
    if env is None:
        return {}
    game = dict(task.settings.some_of(values, "env_args", "max_episode_steps", "opponent"), env=env)
    idle = idle_options(env)
    for name in (*chosen.provenance.outdated_by(game), *idle):
        values.pop(name, None)
    return idle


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
    idle: Mapping[str, str] = field(default_factory=dict)
    """The settings that have no effect on this run, each with words that follow "has no effect"."""

    @classmethod
    def new(
        cls,
        task_name: str | type[Task],
        config: str | Path | None,
        flags: Mapping[str, Any],
        pinned: Mapping[str, Any] | None = None,
        may_idle: Collection[str] = (),
    ) -> "Plan":
        """`pinned` holds what the presets gave to earlier runs that this one must be like.

        A setting that the user wrote must have an effect, unless `may_idle` names its field.
        """
        task = find_task(task_name)
        chosen = chosen_values(task, config, flags)
        for name in chosen.of_presets.intersection(pinned or ()):  # The preset has gained it since.
            del chosen.values[name]
        settings = task.settings.extended_for(chosen.values)
        defaults, written = settings.defaults(), chosen.written.difference(may_idle)
        # To leave off what is off by default asks for nothing.
        off = [name for name in sorted(written) if defaults.get(name, True) in (False, None, (), {})]
        written -= {name for name, x in settings.some_of(chosen.values, *off) if x == defaults[name]}

        chosen.provenance = chosen.provenance.with_given(chosen.written)
        if dataset := settings.dataset_in(chosen.values):
            chosen.values = with_recorded_game(dataset, chosen.values)
        if "env" in chosen.values:
            _without_other_games(task, chosen)
        if start := starting_policy(task, chosen.values):
            bring_along(task, start, chosen)
        other_games = _without_other_games(task, chosen)
        refuse_idle(other_games, written)
        values = with_presets(task, chosen.values, pinned) | {"provenance": chosen.provenance}
        plan = cls.checked(task, values, start)
        refuse_idle(plan.idle, written)
        for name in facts_in(values).opponents.keys() & plan.settings.facts.opponents.keys():
            if not is_unchanged(name, plan.settings, 1 - plan.settings.own_army):
                _log.warning("%s has changed or gone; the copy that was kept of it is the opponent", name)
        return replace(plan, chosen=tuple(chosen.values), idle={**plan.idle, **other_games})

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
        asked = with_opponents(asked)
        spec = describe(asked)
        for each in spec.maps or [spec]:
            check_fit(task, each)
        if spec.maps and adversaries_of(asked):
            raise UserError(
                "a league, an --adversary or --losing-lines needs one map; drop it, or name one in --env"
            )
        check_copies(asked, spec)
        settings = task.settings.parse(
            {**values, **_left_to_the_game(task, asked, spec, resuming), **_spanning_the_run(asked)}
        )
        settings = settings.model_copy(update={"provenance": settings.provenance.recording(vars(settings))})
        if settings.stop_when_solved and settings.success_threshold is None:
            raise UserError(f"--stop-when-solved needs a --success-threshold for {settings.env}")
        config_bytes(task.name, settings.model_dump(mode="json"))
        if settings.device == "gpu":
            select_device("gpu")
        memory_bytes = checked_memory_bytes(task, settings, spec)
        read: set[str] = set()
        if classes := [*settings.own_code.values(), *[task.name] * (task.name not in TASK_NAMES)]:
            from parl_apps.training.dry_run import dry_run  # loads Paddle

            try_them = partial(dry_run, task, settings, spec, resuming=resuming)
            read = read_by_own_code(settings, classes, try_them)
        elif spec.maps and not isinstance(settings, BattleSettings):
            raise UserError(
                f"{task.name}'s network fits one map's sizes; name one in --env, or use qmix or ppo"
            )
        idle = {name: reason for name, reason in settings.idle(spec).items() if name not in read}
        trust.remember(trust.in_run(task.name, settings.model_dump(mode="json"), stock_settings(task.name)))
        return cls(task, settings, spec, memory_bytes, start, resuming, idle=idle)

    @property
    def label(self) -> str:
        """For the name of a new folder."""
        return f"{self.task.name.rpartition(':')[2]}-{Path(self.spec.name).name}"
