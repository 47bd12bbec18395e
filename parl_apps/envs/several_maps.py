"""A game of several maps, such as `battle:3m,5m_vs_6m`. Each is opened and played by itself."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from os.path import exists, expanduser

from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError

PREFIX = "battle:"
MAX_MAPS = 64
_MOST_NAMED = 5
_FILES = (".yaml", ".yml")


def listed_maps(argument: str) -> list[str]:
    """From what follows `battle:`. A file's path may hold a comma too."""
    is_a_path = argument.startswith("/") or exists(expanduser(argument))  # noqa: PTH110, PTH111 (these raise nothing)
    if "," not in argument or (is_a_path and argument.lower().endswith(_FILES)):
        return [argument]
    names = [name.strip().removeprefix(PREFIX).strip() for name in argument.split(",")]
    if len(names) > MAX_MAPS:
        raise UserError(f"--env names {len(names):,} maps, over the limit of {MAX_MAPS}")
    if not all(names):
        raise UserError(f"--env {PREFIX}{argument} has a comma with no map; write it like {PREFIX}3m,8m")
    for name in names:
        if name.lower().endswith(_FILES):
            raise UserError(f"--env lists only built-in maps, and {name} is a file; play it by itself")
    return names


def one_map_only(maps: Sequence[str]) -> UserError:
    return UserError(f"this plays one map at a time; choose it with --env, such as --env {PREFIX}{maps[0]}")


def short_name(spec: EnvSpec) -> str:
    return spec.name.removeprefix(PREFIX)


def in_short(env: str) -> str:
    """For a table or a folder, which a long list of maps would not fit. A checksum tells two lists apart."""
    names = listed_maps(env.removeprefix(PREFIX)) if env.startswith(PREFIX) else []
    if len(names) <= _MOST_NAMED:
        return env
    return f"{PREFIX}{_in_words(names)}@{zlib.crc32(','.join(names).encode()):08x}"


def _in_words(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        return f"{len(names)} maps"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def joined(specs: Sequence[EnvSpec]) -> EnvSpec:
    """Its own shapes are those of the largest team."""
    names, largest = [short_name(spec) for spec in specs], max(specs, key=lambda spec: spec.n_agents)
    for name in names:
        if names.count(name) > 1:
            raise UserError(f"--env names the map {name} twice; drop one")
    if largest.side_N:
        raise UserError("--opponent rival plays one map; drop it, or name only one in --env")
    caveats: dict[str, list[str]] = {}
    for name, spec in zip(names, specs, strict=True):
        for line in spec.hint.splitlines():
            caveats.setdefault(line, []).extend([name] * ("--env" not in line))
    return replace(
        largest,
        name=PREFIX + ",".join(names),
        title=_in_words(names) + largest.title.removeprefix(short_name(largest)),
        max_steps=max(spec.max_steps for spec in specs),
        return_range=None,
        hint="\n".join(f"{', '.join(its)}: {line}" for line, its in caveats.items() if its),
        maps=tuple(specs),
    )
