"""Their `env` and `env_args`, as our game and its options."""

import re
from collections.abc import Mapping
from typing import Any

from parl_apps.envs.lookup import is_battle, is_python_game, options_of
from parl_apps.envs.settings import REWARD_OPTIONS, SMACV2_OPTIONS, GameSettings
from parl_apps.envs.smacv2_names import RACES
from parl_apps.interop.pymarl.reading import Reading

_ARGUMENT = "env_args."
_STARCRAFT = ("sc2", "sc2v2", "sc2wrapped", "sc2_v2")
NAMES = (*_STARCRAFT, "gymma", "smaclite")
SMAC_ARGUMENTS = {
    "move_amount": 2,
    "step_mul": 8,
    "obs_all_health": True,
    "obs_own_health": True,
    **dict.fromkeys(("obs_instead_of_state", "obs_last_action", "obs_pathing_grid"), False),
    **dict.fromkeys(("obs_terrain_height", "obs_timestep_number", "state_timestep_number"), False),
    **dict.fromkeys(("heuristic_ai", "heuristic_rest", "conic_fov"), False),
}
"""Those that cannot be changed here, at the values of SMAC's benchmark."""
SMACV2_ARGUMENTS = {"use_unit_ranges": True, "min_attack_range": 2, "obs_own_pos": True}
"""Those that SMACv2's benchmark sets."""
_SMACV2_DEFAULTS = {"obs_starcraft": True, "fully_observable": False, "kill_unit_step_mul": 2}


def arguments(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key.removeprefix(_ARGUMENT): value for key, value in keys.items() if key.startswith(_ARGUMENT)}


def starcraft_game(keys: Mapping[str, Any]) -> str | None:
    """`smac:MAP` or `smacv2:NAME`, if these keys name one."""
    given = arguments(keys)
    name = given.get("map_name", "3m" if keys.get("env") == "sc2" else None)
    teams = given.get("capability_config")
    if keys.get("env", "sc2") not in _STARCRAFT or not name:
        return None
    if isinstance(teams, Mapping):
        n_allies = teams.get("n_units")
        return f"smacv2:{str(name).removeprefix('10gen_')}_{n_allies}_vs_{teams.get('n_enemies', n_allies)}"
    return f"{'smac' if keys.get('env', 'sc2') == 'sc2' else 'smacv2'}:{name}"


def has_standard_teams(keys: Mapping[str, Any]) -> bool:
    """Whether SMACv2's teams and starts are drawn as in its benchmark."""
    given = arguments(keys)
    race, teams = str(given.get("map_name")).removeprefix("10gen_"), given.get("capability_config")
    if not isinstance(teams, Mapping):
        return teams is None
    try:
        draw, starts = teams["team_gen"], teams["start_positions"]
        shares = dict(zip(draw["unit_types"], draw["weights"], strict=True))
        return (
            teams.keys() <= {"n_units", "n_enemies", "team_gen", "start_positions"}
            and shares == dict(zip(RACES[race], (0.45, 0.45, 0.1), strict=True))
            and (starts["dist_type"], starts["p"]) == ("surrounded_and_reflect", 0.5)
        )
    except (KeyError, TypeError, ValueError):
        return False


def _python_game(keys: Mapping[str, Any]) -> str | None:
    given = arguments(keys)
    if keys.get("env") == "smaclite" and given.get("map_name"):
        return f"gym:smaclite:smaclite/{given['map_name']}-v0"
    if keys.get("env") != "gymma" or not given.get("key"):
        return None
    if match := re.fullmatch(r"pz-(\w+)-(.+)", str(given["key"])):
        package = "mpe2" if match[1] == "mpe" else f"pettingzoo.{match[1]}"
        return f"pettingzoo:{package}.{match[2].replace('-', '_')}"
    return f"gym:{given['key']}"


def _read_battle(file: Reading, env: str) -> None:
    file.copy(**{name: _ARGUMENT + name for name in ("difficulty", *REWARD_OPTIONS)})
    for name, value in (SMAC_ARGUMENTS | SMACV2_ARGUMENTS | _SMACV2_DEFAULTS).items():
        file.require(_ARGUMENT + name, value)
    for name in SMACV2_OPTIONS:
        if name in options_of(env):
            file.copy(**{name: _ARGUMENT + name})
        else:
            file.require(_ARGUMENT + name, GameSettings.model_fields[name].default)
    if not env.lower().startswith("battle"):
        file.require("env_args.game_version", None, mend="the newest build under SC2PATH is played")
    if not has_standard_teams(file.written):
        file.refuse("env_args.capability_config", "teams and starts can only be those of SMACv2's benchmark")
    for name in ("capability_config", "continuing_episode", "state_last_action"):
        file.get(_ARGUMENT + name)  # the last two are the learner's to honour
    unused = ("game_version", "replay_dir", "replay_prefix", "debug", "num_fov_actions", "time_limit")
    file.ignore(*(_ARGUMENT + name for name in (*unused, "window_size_x", "window_size_y")))


def _read_python_game(file: Reading) -> None:
    file.require("env_args.pretrained_wrapper", None)
    file.copy(max_episode_steps="env_args.time_limit")
    if rest := [key for key in file.unread if key.startswith(_ARGUMENT)]:
        file.give(*rest, env_args=arguments({key: file.written[key] for key in rest}))


def _is_for_a_python_game(keys: Mapping[str, Any]) -> bool:
    named = str(keys.get("env", ""))
    if not named:
        return "env_args.time_limit" in keys and "env_args.map_name" not in keys
    return named in ("gymma", "smaclite") or (":" in named and is_python_game(named))


def read_game(file: Reading, asked_for: str | None, default: str) -> str:
    """Returns the game that will be played: the one `asked_for` by a flag, the file's, or the `default`."""
    named = str(file.get("env", ""))
    if ":" in named:  # one of ours, written into their file
        file.give("env", env=named)
        asked_for = asked_for or named
    theirs = starcraft_game(file.written) or _python_game(file.written)
    file.ignore("env_args.seed")
    if theirs:
        file.give("env", "env_args.map_name", "env_args.key", env=theirs)
    elif named and not asked_for:
        file.refuse("env", "it names no game that is here; choose one with --env")
    env = asked_for or theirs or default
    if is_battle(env) and (not named or named in _STARCRAFT or (":" in named and is_battle(named))):
        file.ignore("env_args.map_name")
        _read_battle(file, env)
    elif env in (named, theirs) or (is_python_game(env) and _is_for_a_python_game(file.written)):
        file.ignore("env_args.key")
        _read_python_game(file)
    else:  # they are another game's
        file.ignore(*(key for key in file.unread if key.startswith(_ARGUMENT)))
    return env
