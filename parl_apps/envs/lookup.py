"""From an `--env` name to a batched environment."""

import importlib
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from parl_apps.envs.contract import BatchEnv, EnvSpec
from parl_apps.envs.settings import REWARD_OPTIONS, SMACV2_OPTIONS, GameSettings
from parl_apps.envs.several_maps import joined, listed_maps
from parl_apps.envs.smacv2_names import parse_scenario
from parl_apps.errors import UserError, near_miss, unknown_name
from parl_apps.settings import refuse_idle


@dataclass(frozen=True)
class _Family:
    module: str
    """Offers `make(argument, n_envs, game, training) -> BatchEnv`; imported only when used."""
    example: str
    options: tuple[str, ...] = ()


BUILT_IN = ("battle", "tennis", "paddle")
_REAL_BATTLES = ("difficulty", "sc2_replay_dir", *REWARD_OPTIONS)
_FAMILIES = {
    "battle": _Family(
        "battle.env", "battle:3m", ("opponent", "army", "vary_rules", *REWARD_OPTIONS, *SMACV2_OPTIONS)
    ),
    "smac": _Family("adapters.smac", "smac:3m", _REAL_BATTLES),
    "smacv2": _Family("adapters.smacv2", "smacv2:protoss_5_vs_5", (*_REAL_BATTLES, *SMACV2_OPTIONS)),
    "tennis": _Family("tennis.env", "tennis"),
    "unity": _Family("adapters.unity.env", "unity:PATH", ("no_graphics", "court")),
    "paddle": _Family("paddle_game.env", "paddle", ("fixed_start",)),
    "gym": _Family("adapters.gym", "gym:CartPole-v1", ("env_args", "sides")),
    "atari": _Family("adapters.atari", "atari:PongNoFrameskip-v4", ("restrict_actions",)),
    "pettingzoo": _Family("adapters.pettingzoo", "pettingzoo:sisl/pursuit-v6", ("env_args", "sides")),
    "python": _Family("adapters.python", "python:MODULE:CLASS", ("env_args", "sides")),
}
_FAMILY_OPTIONS = {option for family in _FAMILIES.values() for option in family.options}


def _split(name: str) -> tuple[str, str]:
    prefix, _, argument = (part.strip() for part in name.partition(":"))
    family = _FAMILIES.get(prefix.lower())
    if family is None:
        from parl_apps.envs.battle.maps import map_names  # loads Numba

        if name.strip().lower() in map(str.lower, map_names()):
            real = "smacv2" if parse_scenario(name.strip()) else "smac"
            raise UserError(
                f"{name!r} is a map of two games: write battle:{name} for the built-in simulator, or "
                f"{real}:{name} for the real StarCraft II"
            )
        meant = near_miss(prefix, _FAMILIES)
        if meant and bool(argument) == (":" in _FAMILIES[meant].example):
            raise UserError(f"unknown game {name!r}; did you mean {name.replace(prefix, meant, 1)!r}?")
        raise unknown_name("game", name, [family.example for family in _FAMILIES.values()])
    if bool(argument) != (":" in family.example):
        raise UserError(f"--env {name!r} is not a game's name; write it like {family.example}")
    return prefix.lower(), ",".join(listed_maps(argument)) if prefix.lower() == "battle" else argument


def maps_in(name: str) -> list[str]:
    """The name of each map where a battle has several, and otherwise just its own."""
    prefix, argument = _split(name)
    maps = listed_maps(argument) if prefix == "battle" else []
    return [f"{prefix}:{each}" for each in maps] if len(maps) > 1 else [name]


def map_file(name: str) -> Path | None:
    prefix, argument = _split(name)
    is_file = prefix == "battle" and argument.lower().endswith((".yaml", ".yml"))
    return Path(argument).expanduser() if is_file else None


def canonical_name(name: str) -> str:
    """One spelling per game, with paths made absolute so that it holds in any working directory."""
    prefix, argument = _split(name)
    if prefix == "unity" or map_file(name):
        argument = str(Path(argument).expanduser().absolute())
    return f"{prefix}:{argument}" if argument else prefix


def names_code(name: str) -> bool:
    """Whether playing this game runs a program or a module of the name's own choosing."""
    prefix, argument = _split(name)
    return prefix in ("unity", "pettingzoo", "python") or (prefix in ("gym", "atari") and ":" in argument)


def is_built_in(name: str) -> bool:
    return _split(name)[0] in BUILT_IN


def is_python_game(name: str) -> bool:
    """Whether it is a Gymnasium or PettingZoo object, however it is named."""
    return _split(name)[0] in ("gym", "pettingzoo", "python")


def is_battle(name: str) -> bool:
    """Whether it is one of SMAC's or SMACv2's kind, simulated or real."""
    return _split(name)[0] in ("battle", "smac", "smacv2")


def options_of(name: str) -> tuple[str, ...]:
    """The fields of `GameSettings` that only this game's family reads."""
    prefix, argument = _split(name)
    lacked = (
        SMACV2_OPTIONS if prefix == "battle" and not all(map(parse_scenario, listed_maps(argument))) else ()
    )
    return tuple(option for option in _FAMILIES[prefix].options if option not in lacked)


def idle_options(name: str) -> dict[str, str]:
    """The fields of `GameSettings` that only other families read, each with the reason."""

    def readers(option: str) -> str:
        if option in SMACV2_OPTIONS:
            return "SMACv2's scenarios, such as battle:protoss_5_vs_5"
        return " and ".join(family.example for family in _FAMILIES.values() if option in family.options)

    idle = sorted(_FAMILY_OPTIONS.difference(options_of(name)))
    return {option: f"on {name}, being for {readers(option)}" for option in idle}


def make_env(game: GameSettings, n_envs: int, *, training: bool = False, drawing: bool = False) -> BatchEnv:
    """`training` allows what only helps learning, such as ending an Atari episode with each life.

    Python games are `Drawable` only with `drawing`, since being opened for it may slow or change them.
    A battle's opponents, the stock AI apart, come only with `open_game` of `policies/opponents.py`.
    """
    prefix, argument = _split(game.env)
    refuse_idle(idle_options(game.env), game.model_dump(exclude_defaults=True))
    module = importlib.import_module(f"parl_apps.envs.{_FAMILIES[prefix].module}")
    extra = {"drawing": drawing} if is_python_game(game.env) else {}
    env: BatchEnv = module.make(argument, n_envs, game, training, **extra)
    return env


def describe(game: GameSettings) -> EnvSpec:
    if len(maps := maps_in(game.env)) > 1:
        return joined([describe(game.on(each)) for each in maps])
    with closing(make_env(game, 1)) as env:
        return env.spec
