"""`summary.json` and `diverged.json`: what a run came to."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError, model_validator

from parl_apps.errors import UserError
from parl_apps.runs.files import MAX_JSON_BYTES, check_version, read_json


class _Record(BaseModel, extra="allow", allow_inf_nan=False, defer_build=True):
    """It declares the fields that commands read. Any others pass through."""


class _Measure(_Record, strict=True):
    mean: float
    interval: Annotated[list[float], Field(min_length=2, max_length=2)] | None


class Scores(_Record):
    """As `eval --json` gives them: each measure's mean and interval stand beside these fields."""

    game: str
    episodes: int
    obs_noise: float


class SolvedAt(_Record):
    env_steps: int
    episode: int
    wall_seconds: float


class Summary(_Record):
    format_version: int
    task: str
    env: str
    seed: int
    env_steps: int
    episodes: int
    updates: int
    wall_seconds: float
    solved_at: SolvedAt | None
    best_env_steps: int
    headline: str
    final: Scores
    last: Scores | None = None

    @model_validator(mode="after")
    def _check_measures(self) -> "Summary":
        for scores in map(dict, filter(None, (self.final, self.last))):
            for name in (self.headline, *measures_in(scores)):
                _Measure.model_validate({"mean": scores.get(name), "interval": scores.get(f"{name}_ci95")})
        return self


def measures_in(scores: dict[str, Any]) -> list[str]:
    return [name.removesuffix("_ci95") for name in scores if name.endswith("_ci95")]


def read_divergence(path: Path, axis: str = "env_steps") -> int:
    """The step, or the update, at which the run diverged."""
    content = read_json(path, MAX_JSON_BYTES)
    check_version(content.get("format_version"), path)
    if not isinstance(step := content.get(axis), int):
        raise UserError(f"{path} is damaged (it lacks {axis}); delete it, and `resume` writes it again")
    return step


def read_summary(path: Path) -> dict[str, Any]:
    mend = "delete it, and `resume` writes it again"
    try:
        content = read_json(path, MAX_JSON_BYTES)
    except UserError as error:
        raise UserError(f"{error}; {mend}") from None
    check_version(content.get("format_version"), path)
    try:
        return Summary.model_validate(content).model_dump()
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise UserError(f"{path} is damaged ({cause}); {mend}") from None
