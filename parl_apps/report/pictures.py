"""The pictures that a finished run leaves in its folder and on its board."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from parl_apps.extras import extra
from parl_apps.report.replay import replay
from parl_apps.report.video import NotDrawableError
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.metrics import show_frames

_FRAMES_THE_BOARD_KEEPS = 10
_log = logging.getLogger(__name__)


def add_pictures(summary: dict[str, Any]) -> dict[str, Any]:
    """Draw those that are missing, and hand the summary on."""
    run = RunFolder(Path(summary["run"]))
    if not run.curves.exists():
        with extra(run.curves.name):
            from parl_apps.report.curves import draw_curves  # matplotlib takes a second to load

            draw_curves(run)
    if not run.video.exists():
        with extra(run.video.name):
            try:
                replay(run.path, output=run.video, seed=summary["seed"], device="cpu")
            except NotDrawableError as reason:  # nothing has failed
                _log.info("No %s: %s", run.video.name, reason)
        if run.video.exists():
            with extra("pictures on the board"):
                _show_on_board(run)
    return summary


def _show_on_board(run: RunFolder) -> None:
    frames = {}
    with Image.open(run.video) as video:
        for place in np.linspace(
            0, getattr(video, "n_frames", 1) - 1, _FRAMES_THE_BOARD_KEEPS, dtype=int
        ).tolist():
            video.seek(place)
            frames[place] = np.array(video.convert("RGB"))  # VisualDL writes into a dark one
    show_frames(run.path, frames)
