"""Whether the real game can be played here, and what to do about each gap."""

import importlib.util
import os
import sys
from pathlib import Path

from parl_apps.errors import pip_command

MAP_FOLDER = Path("Maps", "SMAC_Maps")
_NEEDED = ("absl-py", "portpicker", "s2clientprotocol", "websocket-client", "protobuf<3.21")


def install_command(package: str) -> str:
    """Without its declared dependencies, which include a `pygame` that would overwrite `pygame-ce`."""
    itself = pip_command("install", "--no-deps", "pysc2", f"git+https://github.com/oxwhirl/{package}.git")
    return f"{itself} && {pip_command('install', *_NEEDED)}"


def game_folder() -> Path:
    """Where PySC2 looks."""
    default = "/Applications/StarCraft II" if sys.platform == "darwin" else "~/StarCraftII"
    return Path(os.environ.get("SC2PATH") or default).expanduser().absolute()


def package_problem(package: str) -> str | None:
    found = importlib.util.find_spec(package)
    if found is None:
        return f"the {package} package is not installed: {install_command(package)}"
    if not any(
        Path(folder, "env", "starcraft2").is_dir() for folder in found.submodule_search_locations or ()
    ):
        return (
            f"the installed {package} is not the StarCraft II one (the smac on PyPI is an unrelated"
            f" optimiser): {pip_command('uninstall', package)}, then {install_command(package)}"
        )
    return None


def game_problem(package: str, map_file: str | None = None) -> str | None:
    folder = game_folder()
    if not any(folder.glob("Versions/Base*/SC2*")):
        return (
            f"StarCraft II is not installed at {folder}: install it (for Linux, see"
            " https://github.com/Blizzard/s2client-proto#downloads) and set SC2PATH to its folder"
        )
    map_file = map_file or {"smac": "3m", "smacv2": "32x32_flat"}[package]
    if not (folder / MAP_FOLDER / f"{map_file}.SC2Map").is_file():
        return (
            f"the map {map_file}.SC2Map is missing: unzip SMAC_Maps.zip from"
            f" https://github.com/oxwhirl/{package}/releases so that it lies in {folder / MAP_FOLDER}"
        )
    return None


def find_problem(package: str) -> str | None:
    """The first thing that keeps `smac` or `smacv2` games from starting. Imports and launches nothing."""
    return package_problem(package) or game_problem(package)
