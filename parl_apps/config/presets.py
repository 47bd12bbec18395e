"""A task's settings: its defaults, then the game's presets, then what the user chose."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from parl_apps.config import trust
from parl_apps.config.schema import ReplaySettings
from parl_apps.config.threat import AdversarySettings
from parl_apps.envs.lookup import canonical_name, describe, is_battle, is_python_game, maps_in
from parl_apps.envs.opponents import LEAGUE
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError, unknown_name
from parl_apps.runs.folder import is_a_runs_record, read_config
from parl_apps.settings import spelled_as_field

MAX_EXTENDED = 16
_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the presets inside the package; a checkout holds them beside it.
_FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


class Configurable(Protocol):
    """All that is needed here of a task."""

    name: str
    settings: Any


def shipped_presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("*.yaml"))}


def shipped_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("sweeps/*.yaml"))}


def config_file(config: str | Path, folder: Path = Path()) -> Path:
    """A file, the one in a run's folder (ours or sacred's), or a shipped preset."""
    path = folder / Path(config).expanduser()
    if inside := [file for file in (path / "config.yaml", path / "config.json") if file.is_file()]:
        return inside[0]
    return path if path.is_file() else shipped_presets().get(str(config).lower(), path)


@contextmanager
def blaming_file(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _extended_file(path: Path, names: list[Any]) -> Path:
    if len(names) > 1 or not (names[0] and isinstance(names[0], str)):
        raise UserError("extends takes one preset's name or one file")
    extended = config_file(names[0], path.parent)
    if extended.is_file():
        return extended
    if Path(names[0]).suffix or "/" in names[0]:
        raise UserError(f"it extends {extended}, which is no file")
    raise unknown_name("preset", names[0], shipped_presets())


def config_chain(config: str | Path) -> list[tuple[Path, str | None, dict[str, Any]]]:
    """A file after those that it extends: each one's path, its task if it names one, and its values."""
    chain: list[tuple[Path, str | None, dict[str, Any]]] = []
    path = config_file(config)
    while True:
        task, values = read_config(path)
        names = [values.pop(key) for key in list(values) if spelled_as_field(key) == "extends"]
        chain.insert(0, (path, task, values))
        if not names:
            return chain
        with blaming_file(path):
            path = _extended_file(path, names)
            if any(path.samefile(earlier) for earlier, _, _ in chain):
                raise UserError(f"it extends {path}, which leads back to it; take one `extends` out")
            if len(chain) == MAX_EXTENDED:
                raise UserError(f"`extends` leads through more than the limit of {MAX_EXTENDED} files")


def is_preset(path: Path) -> bool:
    return path.resolve().parent == _FOLDER


def written_for(path: Path, stated: str | None) -> str | None:
    """The task of a file. A preset's name begins with it."""
    return stated or (path.stem.partition("-")[0] if is_preset(path) else None)


def check_trust(task_name: str, stock: Any, layers: Mapping[Path, Mapping[str, Any]]) -> None:
    """A hand-written file is the user's word, as flags are. A run's record is not, nor what it extends."""
    so_far: dict[str, Any] = {}
    for path, values in layers.items():
        so_far |= {spelled_as_field(key): value for key, value in values.items()}
        if is_a_runs_record(path):
            trust.check(path, trust.in_run(task_name, so_far, stock))


def read_layers(task: Configurable, config: str | Path | None) -> dict[Path, dict[str, Any]]:
    """The values of each file in `config`'s chain. Later ones win."""
    layers = {}
    for path, stated, values in [] if config is None else config_chain(config):
        if stated not in (None, task.name):
            raise UserError(f"{path} holds settings for {stated}, not for {task.name}")
        layers[path] = values
    check_trust(task.name, ReplaySettings if ":" in task.name else task.settings, layers)
    return layers


def settings_class(task: Configurable, config: str | Path | None, flags: Mapping[str, Any]) -> Any:
    """The task's settings, and those declared by the classes that the flags or the file name."""
    layers = (*read_layers(task, config).values(), flags)
    return task.settings.extended_for(
        {spelled_as_field(key): value for layer in layers for key, value in layer.items()}
    )


def chosen_game(task: Configurable, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The game's own settings, as the user or the task gives them. No game's preset does."""
    if "env" not in chosen and task.settings.model_fields["env"].is_required():
        raise UserError(f"{task.name} has no game of its own; add --env, such as --env gym:CartPole-v1")
    stated = {**task.settings.defaults(), "facts": {}, **chosen}
    game = {name: stated[name] for name in GameSettings.model_fields}
    return game | {"env": canonical_name(str(game["env"]))}


def _presets_of(
    task: Configurable, game: Mapping[str, Any], is_offline: bool, is_attacked: bool
) -> list[Path]:
    """The family's, then the game's own or that for several maps, then those for the way of training.

    However a Python game is named, a team takes the `pettingzoo` preset and one agent the `gym` one.
    """
    env, presets = game["env"], shipped_presets()
    family, own = env.partition(":")[0], f"{task.name}-{env.replace(':', '-').lower()}"
    own = f"{task.name}-maps" if len(maps_in(env)) > 1 else own
    offered = [each for each in ("gym", "pettingzoo") if f"{task.name}-{each}" in presets]
    if offered and is_python_game(env) and own not in presets:
        is_certain = len(offered) == 1 or family == "pettingzoo"
        family = offered[-1] if is_certain or describe(GameSettings.parse(game)).n_agents > 1 else "gym"
    ways = ["offline"] if is_offline else [LEAGUE] * (LEAGUE in game["opponent"])
    ways += ["adversary"] * (is_attacked and is_battle(env) and not is_offline)
    names = f"{task.name}-{family}", own, *(f"{task.name}-{way}" for way in ways)
    return [presets[name] for name in names if name in presets]


def with_presets(
    task: Configurable, chosen: Mapping[str, Any], pinned: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """What the user chose, by field, over the presets of the chosen game. `pinned` values override those."""
    settings = task.settings.extended_for(chosen)
    chosen = settings.by_field_name(chosen)
    game = chosen_game(task, chosen)
    preset: dict[str, Any] = {}
    is_attacked = issubclass(settings, AdversarySettings) and settings.some_of(chosen, "adversary").adversary
    for path in _presets_of(task, game, bool(settings.dataset_in(chosen)), bool(is_attacked)):
        for values in read_layers(task, path).values():
            preset |= task.settings.by_field_name(values)
    preset |= {name: value for name, value in (pinned or {}).items() if name in settings.model_fields}
    return {**task.settings.making_way(preset, chosen), **chosen, "env": game["env"]}


def resolve(task: Configurable, chosen: Mapping[str, Any]) -> Any:
    return task.settings.parse(with_presets(task, chosen))
