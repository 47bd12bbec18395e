"""The trained teams that ship in the package: `zoo:MAP`, `zoo:MAP-league`, `zoo:MAP-robust` and `zoo:all`."""

from pathlib import Path

from parl_apps.errors import unknown_name

PREFIX = "zoo:"
FOLDER = Path(__file__).with_name("teams")


def is_zoo(source: str) -> bool:
    return source.lower().startswith(PREFIX)


def teams() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.safetensors"))}


def find_team(name: str) -> Path | None:
    return next((path for known, path in teams().items() if known.lower() == name.lower()), None)


def team_file(source: str) -> Path:
    name = source[len(PREFIX) :].strip()
    if path := find_team(name):
        return path
    raise unknown_name("team in the zoo", name, list(teams()))
