"""The public Python surface: each command as one call. Keyword settings are the command's flags."""

import logging
from pathlib import Path
from typing import Any

from parl_apps.errors import RunError, UserError
from parl_apps.report.video import NotDrawableError, replay
from parl_apps.runs.folder import RunFolder
from parl_apps.training import train as _training
from parl_apps.training.evaluate import evaluate
from parl_apps.training.export import export

__all__ = ["RunError", "UserError", "evaluate", "export", "replay", "resume", "train"]


def _illustrated(summary: dict[str, Any]) -> dict[str, Any]:
    from parl_apps.report.curves import draw_curves  # matplotlib takes a second to load

    run = RunFolder(Path(summary["run"]))
    draw_curves(run)
    run.video.unlink(missing_ok=True)
    try:
        replay(run.path, output=run.video, seed=summary["seed"])
    except NotDrawableError as reason:
        logging.getLogger(__name__).info("No %s: %s", run.video.name, reason)
    return summary


def train(task: str, **settings: Any) -> dict[str, Any]:
    """Train `qmix`, `dqn` or `ddpg`. Returns what `summary.json` holds, with the folder under `run`."""
    return _illustrated(_training.train(task, **settings))


def resume(run: str | Path, **settings: Any) -> dict[str, Any]:
    """Go on with a run from its last checkpoint. Returns as `train` does."""
    return _illustrated(_training.resume(run, **settings))
