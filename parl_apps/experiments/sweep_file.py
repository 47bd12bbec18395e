"""A sweep's file, multiplied out into cells: each an algorithm with some settings on a game."""

import hashlib
import itertools
import math
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_origin

from parl_apps.config.presets import (
    blaming_file,
    check_trust,
    config_chain,
    config_file,
    settings_class,
    shipped_presets,
    shipped_sweeps,
    written_for,
)
from parl_apps.envs.opponents import names_in
from parl_apps.envs.settings import GameSettings
from parl_apps.envs.several_maps import in_short
from parl_apps.errors import UserError, unknown_name
from parl_apps.interop.pymarl.reading import flat
from parl_apps.interop.pymarl.translate import task_for
from parl_apps.policies.opponents import is_a_path
from parl_apps.runs.files import check_version
from parl_apps.settings import read_yaml, spelled_as_field
from parl_apps.tasks.base.lookup import TASK_NAMES, find_task, stock_settings

MAX_RUNS = 10_000
_MAX_NAME_BYTES = 255
_PARTS = ("algorithms", "games", "settings", "seeds", "format_version")
_VARIANTS = {
    "vdn": {"task": "qmix", "mixer": "vdn"},
    "iql": {"task": "qmix", "mixer": "none"},
    "qplex": {"task": "qmix", "mixer": "qplex"},
    "qplex-exp": {"task": "qmix", "mixer": "qplex-exp"},
    "mappo": {"task": "ppo", "critic": "central"},
    "ippo": {"task": "ppo", "critic": "local"},
    "happo": {"task": "ppo", "team_method": "happo"},
    "mat": {"task": "ppo", "team_method": "mat"},
    "td3": {"task": "ddpg", "td3": "true"},
    "maddpg": {"task": "ddpg", "critic": "central"},
}
_SET_ELSEWHERE = {"seed": "seeds", "env": "games", "scenario": "games", "task": "algorithms"}


@dataclass(frozen=True)
class Cell:
    folder: Path
    """Within the sweep's; its seeds' runs lie in it."""
    label: str
    task: str
    config: Path | None
    flags: dict[str, Any]
    shared: dict[tuple[str, str], str | None]
    """The settings of `settings:` and of its game, by place and field: why one is not among `flags`."""
    axes: tuple[str, ...]

    def label_for(self, method: str) -> str:
        """Under a stock name stands the method that runs, so `qmix` with another mixer is not called QMIX."""
        name, _, axes = self.label.partition(" ")
        is_stock = name.lower() in (*TASK_NAMES, *_VARIANTS) and (not axes or "=" in axes.split()[0])
        return f"{method} {axes}".strip() if is_stock else self.label


def find_sweep(name: str | Path) -> Path:
    path, shipped = Path(name).expanduser(), shipped_sweeps()
    if path.is_file() or path.suffix:
        return path
    if str(name).lower() not in shipped:
        raise UserError(f"there is no file {name}; the sweeps that are shipped are {', '.join(shipped)}")
    return shipped[str(name).lower()]


def _keyed(values: Any, where: str) -> dict[str, Any]:
    if not isinstance(values or {}, Mapping):
        raise UserError(f"{where} must hold `name: value` pairs, with a space after each colon")
    keyed = {spelled_as_field(key): value for key, value in (values or {}).items()}
    if len(keyed) < len(values or {}):
        raise UserError(f"{where} gives a name twice; keep one")
    return keyed


def _listed(value: Any) -> list[Any]:
    """Also as people type a short one: with commas, and no brackets."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value if isinstance(value, list) else [value]


def _beside(file: Path, name: str) -> str:
    """A path is taken from the sweep's own folder if it is there."""
    return str(file.parent / name) if (file.parent / name).exists() else name


def _find_modules_beside(file: Path) -> None:
    """Before those of the working directory. Runs inherit the path."""
    if (folder := str(file.parent.resolve())) not in sys.path:
        places = [place for place, entry in enumerate(sys.path) if entry in ("", str(Path.cwd()))]
        sys.path.insert(places[0] if places else len(sys.path), folder)


def _named_algorithm(name: str) -> dict[str, Any]:
    if name.lower() in _VARIANTS:
        return dict(_VARIANTS[name.lower()])
    if name.lower() in TASK_NAMES:
        return {"task": name.lower()}
    if name.lower() in shipped_presets() or name.lower().endswith((".yaml", ".yml", ".json")):
        return {"config": name.lower() if name.lower() in shipped_presets() else name}
    if ":" in name:
        return {"task": name}
    known = [*TASK_NAMES, *_VARIANTS, "MODULE:TASK", "FILE.yaml"]
    raise UserError(
        f"{unknown_name('algorithm', name, known)} (a label of your own needs a `task:` under it)"
    )


def _task_of(config: Path) -> str:
    chain = config_chain(config)
    stated = [task for path, named, _ in chain if (task := written_for(path, named))]
    name = stated[-1] if stated else task_for(flat(chain[0][2]))
    check_trust(name, stock_settings(name), {path: values for path, _, values in chain})
    return name


def _algorithm(label: str, entry: Any, file: Path) -> tuple[str, dict[str, Any]]:
    """Its label, and its settings with `task` and `config` among them."""
    values: dict[str, Any]
    values = {"task": entry} if isinstance(entry, str) and entry else _keyed(entry, f"algorithm {label}")
    is_stock = label.lower() in (*TASK_NAMES, *_VARIANTS)
    if "task" in values or "config" not in values or is_stock:
        named = _named_algorithm(str(values.pop("task", label)))
        values = named | values
    if "config" in values:
        values["config"] = config = config_file(_beside(file, str(values["config"])))
        values.setdefault("task", _task_of(config))
    return " ".join((label.upper() if is_stock and label.islower() else label).split()), values


def _algorithms(given: Any, file: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    for item in _listed(given):
        if isinstance(item, Mapping) and item.keys() & {"task", "config"}:
            raise UserError("give each algorithm a label, as in `VDN: {task: qmix, mixer: vdn}`")
        for label, entry in item.items() if isinstance(item, Mapping) else [(str(item), None)]:
            yield _algorithm(label, entry, file)


def _game(entry: Any) -> dict[str, Any]:
    values = {"env": entry} if isinstance(entry, str) else _keyed(entry, "each game")
    if not isinstance(values.get("env"), str):
        raise UserError("write a game as `battle:3m`, with no space, or as `{env: battle:3m, steps: 1e6}`")
    return values


def _with_paths(flags: dict[str, Any], file: Path) -> dict[str, Any]:
    family, _, argument = flags["env"].partition(":")
    if family.lower() == "unity" or (family.lower() == "battle" and Path(argument).suffix):
        flags = flags | {"env": f"{family}:{_beside(file, argument)}"}
    for name in ("init_from", "dataset"):
        if flags.get(name) and isinstance(flags[name], str):
            flags = flags | {name: _beside(file, flags[name])}
    if "opponent" in flags:
        names = map(str, names_in(flags["opponent"]))
        flags = flags | {"opponent": [_beside(file, name) if is_a_path(name) else name for name in names]}
    return flags


def _seeds(given: Any) -> list[Any]:
    if isinstance(given, str) and (span := re.fullmatch(r"(\d{1,9}) *(?:-|\.\.) *(\d{1,9})", given)):
        return list(range(int(span[1]), int(span[2]) + 1)[: MAX_RUNS + 1])
    if isinstance(given, str) and given.isdecimal():
        raise UserError(f"`seeds: {given}` could be a count or a seed; write a list, such as [0, 1, 2]")
    return given.replace(",", " ").split() if isinstance(given, str) else _listed(given)


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return " ".join(f"{name}={_text(item)}" for name, item in value.items())
    return "x".join(map(_text, value)) if isinstance(value, list) else str(value)


def _named(name: str, value: Any) -> str:
    if name not in ("opponent", "dataset"):
        return f"{name}={_text(value)}"
    paths = names_in(value) if name == "opponent" else [value]
    # `_file_name` would take out the folders that tell two runs apart.
    return f"{name}={'+'.join('-'.join(Path(str(each)).parts[-3:]) for each in paths)}"


def _file_name(text: str) -> str:
    name = re.sub(r"[^\w.=+-]+", "-", re.sub("/.*/", "", text)).strip("-.")[:120] or "unnamed"
    if len(name.encode()) <= _MAX_NAME_BYTES:
        return name
    return f"{name[:60]}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"


def _takes_a_list(settings: Any, name: str) -> bool:
    field = settings.model_fields.get(settings.aliases.get(name, name))
    return field is not None and get_origin(field.annotation) in (tuple, list)


def _layered(
    settings: Any, own: dict[str, Any], shared: dict[str, dict[str, Any]]
) -> tuple[dict[str, Any], dict[tuple[str, str], str | None]]:
    """`own` over the `shared` layers, of which later ones win, and `Cell.shared`.

    A setting also overrides its other names, and those that it takes the place of.
    """
    values, reasons = dict(own), dict[tuple[str, str], str | None]()
    known = {*settings.model_fields, *settings.aliases}
    for place, layer in reversed(shared.items()):
        above = {name: (_listed(x) or [None])[0] for name, x in values.items() if name in known}
        taken, kept = {*values, *settings.by_field_name(above)}, {}
        for name, value in layer.items():
            key = place, settings.aliases.get(name, name)
            if key[1] in taken:
                reasons[key] = "it is overridden"
            elif name not in known:
                reasons[key] = str(unknown_name("setting", name, known))
            else:
                reasons[key], kept[name] = None, value
        values = kept | values
    return {
        name: values[name] for layer in (*shared.values(), own) for name in layer if name in values
    }, reasons


def _settings_class(task: str, config: Path | None, values: dict[str, Any]) -> Any:
    """With the settings that users' classes declare. Of an axis of classes, the first that is one counts."""
    names = {name: [x for x in _listed(value) if ":" in str(x)] for name, value in values.items()}
    return settings_class(find_task(task), config, values | {name: x[0] for name, x in names.items() if x})


def _cells(
    label: str, algorithm: dict[str, Any], game: dict[str, Any], shared: dict[str, Any], file: Path
) -> Iterator[Cell]:
    own = dict(algorithm)
    task, config = str(own.pop("task")), own.pop("config", None)
    settings = _settings_class(task, config, shared | game | own)
    values, reasons = _layered(settings, own, {"`settings:`": shared, game["env"]: game})
    axes = {
        name: value
        for name, value in values.items()
        if isinstance(value, list)
        and (any(isinstance(item, list) for item in value) or not _takes_a_list(settings, name))
    }
    if not 0 < math.prod(map(len, axes.values())) <= MAX_RUNS:
        raise UserError(f"the lists of {', '.join(axes)} must make from 1 to {MAX_RUNS:,} combinations")
    for combination in itertools.product(*axes.values()):
        chosen = dict(zip(axes, combination, strict=True))
        flags = values | chosen
        # What makes another game is named with the game, here as in the report.
        of_game = [
            name for name in flags if name in (*GameSettings.model_fields, "dataset") and name != "env"
        ]
        of_game = [name for name in of_game if name in game or name in chosen]
        where = " ".join([in_short(flags["env"]), *(_named(name, flags[name]) for name in of_game)])
        full = " ".join([label, *(f"{name}={_text(x)}" for name, x in chosen.items() if name not in of_game)])
        folder = Path(_file_name(where), _file_name(full))
        yield Cell(folder, full, task, config, _with_paths(flags, file), reasons, tuple(axes))


def read_sweep(file: Path) -> tuple[list[Cell], list[Any]]:
    """The cells and the seeds. An algorithm's settings override a game's, and those the shared ones."""
    content = read_yaml(file)
    _find_modules_beside(file)
    with blaming_file(file):
        parts = _keyed(content, "it")
        for name in parts.keys() - set(_PARTS):
            raise UserError(f"{unknown_name('part', name, _PARTS[:-1])}; settings go under `settings:`")
        check_version(parts.get("format_version", 1), file)
        for name in ("algorithms", "games"):
            if not parts.get(name):
                raise UserError(f"it lists no {name}; docs/report.md shows a whole file")
        shared = _keyed(parts.get("settings"), "settings")
        games = [_game(entry) for entry in _listed(parts["games"])]
        algorithms = list(_algorithms(parts["algorithms"], file))
        for values, own in [
            (shared, ""),
            *((g, "env") for g in games),
            *((a, "task") for _, a in algorithms),
        ]:
            for name in values.keys() & _SET_ELSEWHERE.keys() - {own}:
                raise UserError(f"{name} belongs under `{_SET_ELSEWHERE[name]}:`")
            if own != "task" and "config" in values:
                raise UserError("config belongs under an algorithm")
        every = (cell for each in algorithms for game in games for cell in _cells(*each, game, shared, file))
        cells = list(itertools.islice(every, MAX_RUNS + 1))
        for folder, count in Counter(str(cell.folder).lower() for cell in cells).most_common(1):
            if count > 1:
                raise UserError(f"two cells would share the folder {folder}; drop one, or label them apart")
        return cells, _seeds(parts.get("seeds", ["0"]))
