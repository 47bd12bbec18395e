"""What the user asked of a new run: a file, the flags over it, and what `--init-from` brings along."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from parl_apps.config import trust
from parl_apps.config.declared import declared_by
from parl_apps.config.presets import blaming_file, chosen_game, is_preset, read_layers, settings_class
from parl_apps.config.provenance import FROM_THE_GAME, Provenance
from parl_apps.config.schema import ReplaySettings
from parl_apps.envs.settings import GameSettings, facts_in, named_anew
from parl_apps.errors import UserError
from parl_apps.interop.assumed import Reading
from parl_apps.interop.pymarl.reading import flat
from parl_apps.interop.pymarl.translate import is_foreign, translate
from parl_apps.interop.weights.contract import Unsaid
from parl_apps.policies.load import PolicyRecipe, open_policy, weights_path
from parl_apps.policies.zoo import is_zoo
from parl_apps.runs.folder import is_a_runs_record
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.settings import spelled_as_field
from parl_apps.tasks.base.contract import Task
from parl_apps.tasks.base.lookup import TASK_NAMES

_log = logging.getLogger(__name__)


@dataclass
class Chosen:
    values: dict[str, Any] = field(default_factory=dict)
    """By field. No game's preset overrides them."""
    written: set[str] = field(default_factory=set)
    """Those that the user wrote for this run, as flags, keywords or keys. Each must have its effect."""
    of_presets: set[str] = field(default_factory=set)
    """Those that a shipped preset gave, through `--config`."""
    provenance: Provenance = field(default_factory=Provenance)
    """Of those that come from another run."""

    def add(self, settings: Any, values: Mapping[str, Any], by_hand: Mapping[str, Any]) -> None:
        """Lays `values` over the rest. `by_hand` are those of its keys that the user wrote."""
        named, keys = settings.by_field_name(values), set(map(spelled_as_field, by_hand))
        self.values |= named
        # One setting may clear another, which is then not given.
        own = {name for name, x in settings.by_field_name(by_hand).items() if x is not None or name in keys}
        self.written = (self.written - named.keys()) | (own - {"facts"})
        self.of_presets -= named.keys()
        if "provenance" in named:
            self.provenance = settings.some_of(named, "provenance").provenance.with_edits_in(named)
            del self.values["provenance"]
        elif "lr_anneal_steps" in named:
            self.provenance = self.provenance.model_copy(update={"shortest_span": None})


def chosen_values(task: Task, config: str | Path | None, flags: Mapping[str, Any]) -> Chosen:
    """`config`, which may be a preset, a run's or another project's, and the flags over it."""
    settings, chosen = settings_class(task, config, flags), Chosen()
    named_flags = settings.by_field_name(flags)
    for path, values in read_layers(task, config).items():
        with blaming_file(path):
            if is_foreign(values, task.name, settings):
                file = translate(flat(values), task.name, settings, named_flags)
                _log.info("Settings: %s, read as %s's\n%s", path, file.project.name, file.account())
                if is_a_runs_record(path):
                    trust.check("it", trust.in_game(file.settings))
                chosen.add(settings, file.settings, {})
            elif is_preset(path):
                chosen.add(settings, values, {})
                chosen.of_presets |= settings.by_field_name(values).keys()
            else:
                chosen.add(settings, values, {} if "provenance" in values else values)
    if "facts" in chosen.values:
        # Another run's history is not this one's.
        dropped = {"battle_rules", "stretches", "code", "data", "unit_types", *named_anew(named_flags)}
        chosen.values["facts"] = facts_in(chosen.values).model_dump(exclude=dropped, exclude_unset=True)
    chosen.add(settings, flags, flags)
    return chosen


def _names_its_game(source: str) -> bool:
    """Another project's weights do not."""
    with suppress(UserError):  # `open_policy` says what is wrong with it.
        return PolicyFile.read(weights_path(source)) is not None
    return False


def starting_policy(task: Task, values: Mapping[str, Any]) -> PolicyRecipe | None:
    """On the game that `values` name, or else on its own."""
    if (source := task.settings.some_of(values, "init_from").init_from) is None:
        return None
    options = {name: values[name] for name in GameSettings.model_fields if name in values}
    options = chosen_game(task, values) if "env" in values or not _names_its_game(source) else options
    told = Reading(**dict(Reading.some_of(values, "obs_last_action")))
    try:
        start = open_policy(source, options, told)
    except Unsaid:
        if not task.settings.some_of(values, "init_plain").init_plain:
            raise UserError(
                f"--init-from {source} does not say what its network computes; if it has ReLU between its"
                " layers, reads raw observations and gives any continuous actions through tanh, add"
                " --init-plain"
            ) from None
        start = open_policy(source, options, told.model_copy(update={"assumed": True}))
    if start.has_network and start.task is None:
        raise UserError(f"--init-from {source} can be played, but no stock network has its form")
    if start.part:
        raise UserError(f"--init-from {source} has the networks of both armies; add --opponent rival")
    if start.task != task.name:
        raise UserError(f"--init-from {source} is not a {task.name} policy")
    return start


def _networks_of(task: Task, start: PolicyRecipe, values: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that give a policy's weights their meaning, and all that its own classes declare."""
    trained = start.settings
    names = list(trained.architecture)
    if not task.settings.some_of(values, "init_acting_only").init_acting_only:
        names += trained.critic_architecture
    if task.name not in TASK_NAMES:
        names += task.Settings.model_fields.keys() - ReplaySettings.model_fields.keys()
    for part, code in trained.own_code.items():
        if part in names and values.get(part, code) == code and (declared := declared_by(code)):
            names += declared.model_fields
    return {name: getattr(trained, name) for name in names}


def bring_along(task: Task, start: PolicyRecipe, chosen: Chosen) -> None:
    """Adds the settings of the networks of `start`, and its game unless another is named."""
    is_said = "init_plain" in chosen.written and task.settings.some_of(chosen.values, "init_plain").init_plain
    if is_said and not start.acting_only:
        raise UserError(f"--init-plain has no effect on {start.source}, which is not another project's file")
    values, game = chosen.values, {}
    facts = values.get("facts", {}) | start.game.facts.model_dump(include={"input_layout", "unit_types"})
    if "env" not in values:
        game = start.game.model_dump(exclude={"facts"})
        facts |= start.game.facts.model_dump(include={"map_content", "opponents"})
        chosen.provenance = chosen.provenance.with_given(
            [name for name in start.settings.provenance.given if name in game.keys() & FROM_THE_GAME]
        )
    source = start.source if is_zoo(start.source) else str(Path(start.source).expanduser().absolute())
    chosen.values = game | _networks_of(task, start, values) | values | {"init_from": source, "facts": facts}
