"""An episode as a GIF or an MP4."""

import itertools
import math
import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from parl_apps.envs.contract import Array, BatchEnv, Drawable, Policy, Step
from parl_apps.envs.lookup import make_env
from parl_apps.errors import UserError
from parl_apps.policies.evaluate import PlaySettings
from parl_apps.rollout.episodes import play_episodes
from parl_apps.rollout.seeds import Purpose, draw_seeds
from parl_apps.runs.files import check_file_is_new, whole_file

# Longer episodes are played faster: every frame is held in memory, and takes time to draw.
MAX_FRAMES = 500
MAX_SIDE = 1200
_MAX_FRAMES_PER_SECOND = 30
_LAST_FRAME_MS = 1200


class NotDrawableError(UserError):
    pass


def _fitted(frame: Array, first: Array | None) -> Array:
    """A video has one size, though a game's window may change."""
    height, width = (frame if first is None else first).shape[:2]
    scale = min(1.0, MAX_SIDE / max(height, width))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return frame if size == frame.shape[1::-1] else np.asarray(Image.fromarray(frame).resize(size))


def record_episode(env: BatchEnv, policy: Policy, seed: int, path: Path) -> None:
    """Play one episode in an environment of one slot, opened for drawing, into `path`."""
    if not isinstance(env, Drawable):
        raise NotDrawableError(
            f"{env.spec.name} cannot be drawn; that takes a built-in game, or an rgb_array render mode"
        )
    stride = math.ceil(env.spec.steps_per_second / _MAX_FRAMES_PER_SECOND)
    frames_per_second = env.spec.steps_per_second / stride
    frames: list[Array] = []
    steps = itertools.count()

    def draw(step: Step) -> None:
        nonlocal stride
        if next(steps) % stride == 0 or step.done_E[0]:
            frames.append(_fitted(env.draw(0), frames[0] if frames else None))
        if len(frames) > MAX_FRAMES and not step.done_E[0]:
            del frames[1::2]
            stride *= 2

    rng = np.random.default_rng(seed)
    play_episodes(env, policy, draw_seeds(Purpose.SCORING, 1, rng), rng, n_envs=1, watch=draw)
    (_write_mp4 if path.suffix.lower() == ".mp4" else _write_gif)(frames, frames_per_second, path)


def _write_gif(frames: Sequence[Array], frames_per_second: float, path: Path) -> None:
    # One palette for all frames: quicker than one each, and colours do not flicker.
    palette = Image.fromarray(np.concatenate(frames[:: max(1, len(frames) // 8)])).quantize(
        128, Image.Quantize.MAXCOVERAGE
    )
    first, *rest = (
        Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames
    )
    durations_ms = [round(1000 / frames_per_second)] * len(rest) + [_LAST_FRAME_MS]
    with whole_file(path) as file:
        first.save(
            file, "GIF", save_all=True, append_images=rest, duration=durations_ms, loop=0, optimize=False
        )


def _write_mp4(frames: Sequence[Array], frames_per_second: float, path: Path) -> None:
    import imageio.v3 as imageio

    video = imageio.imwrite(
        "<bytes>", list(frames), extension=".mp4", fps=frames_per_second, macro_block_size=2
    )
    with whole_file(path) as file:
        file.write(video)


def replay(policy: str | Path, *, output: str | Path | None = None, **settings: Any) -> Path:
    """Write one episode to a new `.gif` or `.mp4` file, and return its path."""
    options = PlaySettings.parse(settings)
    recipe = options.open(policy)
    if output is None:
        stem = re.sub(r"\W+", "-", Path(recipe.spec.name).name)
        names = (Path(f"{stem}-{number}.gif") for number in itertools.count(1))
        output = next(name for name in names if not name.exists())
    path = Path(output).expanduser()
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise UserError(f"--output {path} must end in .gif or .mp4")
    check_file_is_new(path)
    with closing(make_env(recipe.game, 1, drawing=True)) as env:
        record_episode(env, recipe.build(env), options.seed, path)
    return path
