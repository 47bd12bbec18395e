"""The folders in which PyMARL, PyMARL2 and EPyMARL leave their results, by way of sacred."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array
from parl_apps.envs.settings import REWARD_OPTIONS, GameSettings
from parl_apps.errors import UserError
from parl_apps.interop.pymarl import games
from parl_apps.interop.pymarl.projects import project_of
from parl_apps.interop.pymarl.reading import flat
from parl_apps.interop.pymarl.translate import BOOKKEEPING
from parl_apps.runs.files import MAX_JSON_BYTES, read_json

MAX_RESULTS_BYTES = 128 * 2**20
_CONFIG, _INFO, _METRICS = "config.json", "info.json", "metrics.json"
_COLUMNS = {
    "eval_win_rate": ("test_battle_won_mean",),
    "eval_reward": ("test_return_mean", "test_total_return_mean"),
}
_NO_PART_OF_THE_GAME = ("map_name", "key", "seed", "replay_dir", "replay_prefix", "debug")
Curve = tuple[Array, Array]


@dataclass(frozen=True)
class SacredRun:
    """In the terms of our own runs' files."""

    method: str
    settings: dict[str, Any]
    columns: dict[str, Array]
    """`env_steps`, and the scores of the tests made there."""
    summary: dict[str, Any]
    """Empty until the run has finished."""
    game_title: str


def is_sacred_run(folder: Path) -> bool:
    return (folder / _CONFIG).is_file() and any((folder / f).is_file() for f in (_INFO, _METRICS, "run.json"))


def _curve(steps: list[Any], values: list[Any]) -> Curve:
    """NumPy's numbers are saved as objects, and a file written in mid-update may have a step too many."""
    numbers = [value["value"] if isinstance(value, dict) else value for value in values]
    step_X, value_X = np.array(sorted(dict(zip(steps, numbers, strict=False)).items()), float).T
    if not np.isfinite([step_X, value_X]).all():
        raise ValueError("a score is not a number")
    return step_X, value_X


def _curves_in(path: Path) -> dict[str, Curve]:
    content, curves = read_json(path, MAX_RESULTS_BYTES), {}
    for column, names in _COLUMNS.items():
        if name := next((name for name in names if content.get(name)), None):
            logged = content[name]
            try:
                is_info = path.name == _INFO
                pair = (content[f"{name}_T"], logged) if is_info else (logged["steps"], logged["values"])
                curves[column] = _curve(*pair)
            except (KeyError, TypeError, ValueError, OverflowError):
                raise UserError(f"{name} in its {path.name} is not a curve of numbers") from None
    return curves


def _curves(folder: Path) -> dict[str, Curve]:
    """EPyMARL writes both files, and a kill may tear either."""
    problem = None
    for path in filter(Path.is_file, (folder / _INFO, folder / _METRICS)):
        try:
            if curves := _curves_in(path):
                return curves
        except UserError as error:
            problem = problem or error
    raise problem or UserError("it has not been evaluated yet")


def _game(keys: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """Its settings and its title. Any argument that makes it another game keeps its runs apart."""
    given = games.arguments(keys)
    options = {name: value for name, value in given.items() if name not in _NO_PART_OF_THE_GAME}
    if env := games.starcraft_game(keys):
        ours = {name: options[name] for name in ("difficulty", *REWARD_OPTIONS) if name in options}
        standard = games.SMAC_ARGUMENTS | games.SMACV2_ARGUMENTS
        changed = {name: value for name, value in options.items() if standard.get(name, value) != value}
        changed |= {"game_version": options["game_version"]} if options.get("game_version") else {}
        changed |= {} if games.has_standard_teams(keys) else {"capability_config": given["capability_config"]}
        game, title = {"env": env, **ours, "env_args": changed}, f"{env.partition(':')[2]} in StarCraft II"
    else:
        family, name = (
            str(keys.get("env", "unknown")),
            str(given.get("map_name") or given.get("key") or "game"),
        )
        changed = {key: value for key, value in options.items() if value not in (None, False)}
        game, title = {"env": f"sacred-{family}:{name}", "env_args": changed}, f"{name} in {family}"
    return GameSettings.parse(game).model_dump(mode="json"), title


def _has_finished(keys: dict[str, Any], last_step: float) -> bool:
    """Its status cannot tell: PyMARL exits before sacred has marked the run complete."""
    budget, interval = keys.get("t_max"), keys.get("test_interval", 0)
    if not (isinstance(budget, int | float) and isinstance(interval, int | float)):
        return True
    return last_step >= budget - max(1.1 * interval, 0.02 * budget)


def has_saved(folder: Path, checkpoint_path: str) -> bool | None:
    """Whether this run wrote those models, by what it printed. None if that does not tell."""
    printed = folder / "cout.txt"
    if not printed.is_file() or printed.stat().st_size > MAX_RESULTS_BYTES:
        return None
    saved = re.findall(r"Saving models to (.+)[/\\]\d+", printed.read_text(errors="replace"))
    return Path(checkpoint_path).name in {Path(each).name for each in saved} if saved else None


def read_sacred_run(folder: Path) -> SacredRun:
    keys = flat(read_json(folder / _CONFIG, MAX_JSON_BYTES))
    if keys.get("checkpoint_path") and (keys.get("evaluate") or keys.get("save_replay")):
        raise UserError("it only played a checkpoint, and trained nothing")
    curves = _curves(folder)
    step_X = next(iter(curves.values()))[0]
    columns = {"env_steps": step_X} | {name: np.interp(step_X, *curve) for name, curve in curves.items()}
    game, title = _game(keys)
    ignored = {*BOOKKEEPING, "t_max", "use_cuda", *(f"env_args.{name}" for name in _NO_PART_OF_THE_GAME)}
    settings = {key: value for key, value in keys.items() if key not in ignored} | game
    steps = keys["t_max"] if isinstance(keys.get("t_max"), int) else int(step_X[-1])
    settings |= {"seed": keys.get("seed", str(folder)), "steps": steps}
    method = f"{keys.get('name') or keys.get('mixer') or 'unnamed'} ({project_of(keys).name})"
    summary = {"env_steps": int(step_X[-1]), "solved_at": None} if _has_finished(keys, step_X[-1]) else {}
    return SacredRun(method, settings, columns, summary, title)
