"""`summary.json`: what a finished run came to."""

import json
import math
from pathlib import Path
from typing import Any

from parl_apps.errors import UserError
from parl_apps.runs.files import check_version, read_text

MAX_SUMMARY_BYTES = 2**20
_NUMBER = (int, float)
_RESULT: dict[str, Any] = {
    "env_steps": int,
    "wall_seconds": _NUMBER,
    "solved_at": (dict, type(None)),
    "headline": str,
    "final": dict,
}
_REST = {"task": str, "env": str} | dict.fromkeys(("seed", "episodes", "updates", "best_env_steps"), int)


def _require(content: dict[str, Any], fields: dict[str, Any]) -> None:
    for name, kind in fields.items():
        if not isinstance(content.get(name, ...), kind):
            raise ValueError(f"{name} is missing, or is not what was written")


def _check_scores(final: dict[str, Any], headline: str) -> None:
    measures = {headline, *(name.removesuffix("_ci95") for name in final if name.endswith("_ci95"))}
    _require(final, {"game": str} | dict.fromkeys(measures, _NUMBER))
    for measure in measures:
        low, high = final.get(f"{measure}_ci95") or (-math.inf, math.inf)
        slack = 1e-9 * (1 + abs(final[measure]))
        if not (math.isfinite(final[measure]) and low - slack <= final[measure] <= high + slack):
            raise ValueError(f"{measure} lies outside its own interval")


def read_summary(path: Path, *, result_only: bool = False) -> dict[str, Any]:
    """`result_only` asks for no more than comparing runs needs."""
    try:
        summary = dict(json.loads(read_text(path, MAX_SUMMARY_BYTES)))
        _require(summary, {"format_version": int})
        check_version(summary["format_version"], path)
        _require(summary, _RESULT)
        if not result_only:
            _require(summary, _REST)
            _require(summary["final"], {"episodes": int, "obs_noise": _NUMBER})
        _check_scores(summary["final"], summary["headline"])
        if "last" in summary:
            _require(summary, {"last": dict})
            _check_scores(summary["last"], summary["headline"])
        if summary["solved_at"] is not None:
            _require(summary["solved_at"], dict.fromkeys(("env_steps", "episode", "wall_seconds"), _NUMBER))
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise UserError(f"{path} is damaged ({error}); delete it, and `resume` writes it again") from None
    return summary
