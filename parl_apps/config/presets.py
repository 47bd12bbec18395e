"""A task's settings: its defaults, then the game's presets, then `--config`, then flags."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from parl_apps.envs.lookup import canonical_name, describe, is_python_game
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError
from parl_apps.interop.pymarl.reading import Reading, flat
from parl_apps.interop.pymarl.translate import is_foreign, translate
from parl_apps.runs.folder import read_config
from parl_apps.settings import read_yaml, spelled_as_field
from parl_apps.tasks.base.contract import Task
from parl_apps.tasks.base.lookup import TASK_NAMES

_log = logging.getLogger(__name__)
_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the presets inside the package; a checkout holds them beside it.
_FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def shipped_presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("*.yaml"))}


def shipped_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("sweeps/*.yaml"))}


def _read(task: Task, path: Path) -> dict[str, Any]:
    written_for, values = read_config(path)
    if written_for not in (None, task.name):
        raise UserError(f"{path} holds settings for {written_for}, not for {task.name}")
    return values


def _named(settings: Any, path: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return dict(settings.by_field_name(values))
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _translated(task: Task, settings: Any, path: Path, values: Any, flags: Mapping[str, Any]) -> Reading:
    try:
        return translate(flat(values), task.name, settings, flags)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def config_file(config: str | Path) -> Path:
    """A file, the one in a run's folder (ours or sacred's), or a shipped preset."""
    path = Path(config).expanduser()
    if inside := [file for file in (path / "config.yaml", path / "config.json") if file.is_file()]:
        return inside[0]
    return path if path.exists() else shipped_presets().get(str(config), path)


def settings_class(task: Task, config: str | Path | None, flags: Mapping[str, Any]) -> Any:
    """The task's settings, and those declared by the classes that the flags or the file name."""
    from_file = {} if config is None else _read(task, config_file(config))
    return task.settings.extended_for(
        {spelled_as_field(k): v for k, v in (*from_file.items(), *flags.items())}
    )


def chosen_values(task: Task, config: str | Path | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    """What the user asked for. `config` is a file, or the name of a shipped preset."""
    settings, from_file = settings_class(task, config, flags), {}
    flags = settings.by_field_name(flags)
    if config is not None:
        path = config_file(config)
        from_file = _read(task, path)
        if is_foreign(from_file, task.name, settings):
            file = _translated(task, settings, path, from_file, flags)
            _log.info("Settings: %s, read as %s's\n%s", path, file.project.name, file.account())
            from_file = file.settings
        from_file = _named(settings, path, from_file)
    if "env" in flags:  # a map that is named anew is read anew
        from_file.pop("map_content", None)
    return {**from_file, **flags}


def _family(task: Task, env: str, chosen: Mapping[str, Any]) -> str:
    """However a Python game is named, a team takes the `pettingzoo` preset and one agent the `gym` one."""
    prefix, presets = env.partition(":")[0], shipped_presets()
    offered = [family for family in ("gym", "pettingzoo") if f"{task.name}-{family}" in presets]
    if not (offered and is_python_game(env)) or f"{task.name}-{env.replace(':', '-').lower()}" in presets:
        return prefix
    if len(offered) == 1 or prefix == "pettingzoo":
        return offered[-1]
    game = {name: value for name, value in chosen.items() if name in GameSettings.model_fields}
    return "pettingzoo" if describe(GameSettings.parse({**game, "env": env})).n_agents > 1 else "gym"


def _kind(task: Task, env: str) -> str:
    """Battles that are alike share a preset. Empty if there is none."""
    path = _FOLDER / "kinds" / f"{task.name}.yaml"
    kinds = read_yaml(path) if task.name in TASK_NAMES and path.is_file() else {}
    by_game = {f"battle:{name}".lower(): kind for kind, maps in kinds.items() for name in maps}
    return by_game.get(env.lower(), "")


def _with_room(preset: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """A kind's buffer grows to hold the user's warm-up, and its warm-up shrinks to fit their buffer."""
    values, sizes = dict(preset), ("replay_buffer_size", "memory_warmup_size")
    for own, given, fitting in ((*sizes, max), (*sizes[::-1], min)):
        with suppress(KeyError, TypeError, ValueError):  # what is no number is refused when it is parsed
            values[own] = fitting(preset[own], chosen[given], key=float)
    return values


def _takes_the_presets_network(settings: Any) -> bool:
    """Only a run that sets out to solve its map does, since PyMARL can load no other than the flat one."""
    needs_flat = settings.model or settings.use_layer_norm or not settings.obs_agent_id
    return settings.stop_when_solved and not needs_flat


def resolve(task: Task, chosen: Mapping[str, Any]) -> Any:
    """The task's settings, with the presets of the chosen game's family, its kind and itself beneath."""
    if "env" not in chosen and task.settings.model_fields["env"].is_required():
        raise UserError(f"{task.name} has no game of its own; add --env, such as --env gym:CartPole-v1")
    chosen = task.settings.extended_for(chosen).by_field_name(chosen)
    env = canonical_name(str(chosen.get("env", task.settings.model_fields["env"].default)))
    presets, kind = shipped_presets(), _kind(task, env)
    values: dict[str, Any] = {}
    for game in (_family(task, env, chosen), kind, env.replace(":", "-")):
        if path := presets.get(f"{task.name}-{game.lower()}"):
            values |= _named(task.settings, path, _read(task, path))
    network = values.pop("agent", None)
    values = {**(_with_room(values, chosen) if kind else values), **chosen, "env": env}
    settings = task.settings.parse(values)
    if network and _takes_the_presets_network(settings):
        values.setdefault("agent", network)
    if settings.lr_anneal_steps and "lr_anneal_steps" not in chosen:
        values["lr_anneal_steps"] = max(settings.lr_anneal_steps, settings.steps)
    return task.settings.parse(values)
