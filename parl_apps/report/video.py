"""An episode as a GIF or an MP4."""

import itertools
import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image, ImageDraw
from pydantic import Field, model_validator

from parl_apps.envs.contract import WIN_FLAGS, Array, BatchEnv, Drawable, EnvSpec, Floats, Policy, Step
from parl_apps.envs.lookup import is_battle, is_python_game
from parl_apps.errors import UserError
from parl_apps.policies.evaluate import MAX_EPISODES, EvalSettings, Progress, evaluation, evaluation_chance
from parl_apps.policies.load import PolicyRecipe
from parl_apps.policies.opponents import open_game
from parl_apps.rollout.episodes import Episode, FixedActions, each_episode, play_episodes
from parl_apps.runs.files import whole_file
from parl_apps.settings import PositiveCount

# Longer episodes are played faster: every frame is held in memory, and takes time to draw.
MAX_FRAMES = 500
MAX_SIDE = 1200
_MAX_FRAMES_PER_SECOND = 30
_LAST_FRAME_MS = 1200
_MARK = "#ff7bf0"
_log = logging.getLogger(__name__)


class NotDrawableError(UserError):
    pass


class VideoSettings(EvalSettings):
    episode: Annotated[PositiveCount, Field(le=MAX_EPISODES)] | None = None
    """Show this episode, counted from 1, of `eval` with the same flags; with --lost, of its lost ones."""
    lost: bool = False
    """Show the first battle, or on a page the first ones, lost in `eval` with the same flags."""
    episodes: Annotated[PositiveCount, Field(le=MAX_EPISODES)] = 100
    """The episodes of the evaluation that --episode, --lost and a page pick from."""

    @model_validator(mode="after")
    def _check_choice(self) -> "VideoSettings":
        if "episodes" in self.model_fields_set and (self.episode or 1) > self.episodes:
            raise ValueError(f"--episode {self.episode} is past the last of {self.episodes} --episodes")
        return self

    @property
    def evaluated_episodes(self) -> int:
        return max(self.episodes, self.episode or 1) if self.episode or self.lost else 1


def _fitted(frame: Array, first: Array | None) -> Array:
    """A video has one size, though a game's window may change."""
    height, width = (frame if first is None else first).shape[:2]
    scale = min(1.0, MAX_SIDE / max(height, width))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return frame if size == frame.shape[1::-1] else np.asarray(Image.fromarray(frame).resize(size))


def _marked(frame: Array, words: Sequence[str]) -> Array:
    image = Image.fromarray(frame)
    pen, text, place = ImageDraw.Draw(image), "\n".join(words), (8, image.height - 8)
    pen.rectangle((0, 0, image.width - 1, image.height - 1), outline=_MARK, width=4)
    pen.rectangle(pen.textbbox(place, text, anchor="ld", font_size=14), fill="black")
    pen.text(place, text, _MARK, anchor="ld", font_size=14)
    return np.asarray(image)


class _Film:
    """Draws an environment of one slot, which was opened for drawing."""

    def __init__(self, env: BatchEnv) -> None:
        if not isinstance(env, Drawable):
            raise NotDrawableError(
                f"{env.spec.name} cannot be drawn; that takes a built-in game, or an rgb_array render mode"
            )
        self._draw, self._steps_per_second = env.draw, env.spec.steps_per_second
        self._least_stride = math.ceil(self._steps_per_second / _MAX_FRAMES_PER_SECOND)
        self.start_again(rolling=True)

    def start_again(self, *, rolling: bool) -> None:
        self._frames: list[Array] = []
        self._shown_at: list[int] = []
        self._rolling, self._stride, self._steps = rolling, self._least_stride, itertools.count()

    def watch(self, step: Step) -> None:
        frames = self._frames
        if self._rolling and ((n_steps := next(self._steps)) % self._stride == 0 or step.done_E[0]):
            frames.append(_fitted(self._draw(0), frames[0] if frames else None))
            self._shown_at.append(n_steps)
        if len(frames) > MAX_FRAMES and not step.done_E[0]:
            del frames[1::2], self._shown_at[1::2]
            self._stride *= 2

    def mark(self, marks: Mapping[str, Array]) -> "_Film":
        """A frame tells of the attacks in the steps that led to it."""
        for place, (first, stop) in enumerate(itertools.pairwise(self._shown_at), 1):
            hit = {name: np.flatnonzero(mark_TN[first:stop].any(axis=0)) for name, mark_TN in marks.items()}
            if words := [f"{name}: agent {', '.join(map(str, n))}" for name, n in hit.items() if len(n)]:
                self._frames[place] = _marked(self._frames[place], words)
        return self

    def write(self, path: Path) -> None:
        write = _write_mp4 if path.suffix.lower() == ".mp4" else _write_gif
        write(self._frames, self._steps_per_second / self._least_stride, path)


def record_episode(env: BatchEnv, policy: Policy, seed: int, path: Path) -> None:
    """Play the first episode of `seed` into `path`."""
    film = _Film(env)
    play_episodes(env, policy, *evaluation_chance(1, seed), n_envs=1, watch=film.watch)
    film.write(path)


def _write_gif(frames: Sequence[Array], frames_per_second: float, path: Path) -> None:
    # One palette for all frames: quicker than one each, and colours do not flicker.
    palette = Image.fromarray(np.concatenate(frames[:: max(1, len(frames) // 8)])).quantize(
        255, Image.Quantize.FASTOCTREE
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
    import imageio.v3 as imageio  # slow to load, and only an MP4 needs it

    video = imageio.imwrite(
        "<bytes>", list(frames), extension=".mp4", fps=frames_per_second, macro_block_size=2
    )
    with whole_file(path) as file:
        file.write(video)


def was_won(episode: Episode) -> bool | None:
    """None where the game does not say."""
    numbers = {**episode.reported, **episode.measures}
    return next((bool(numbers[name]) for name in WIN_FLAGS if name in numbers), None)


def has_no_losses(spec: EnvSpec) -> UserError:
    return UserError(
        f"--lost needs a battle, or a game whose last info has {' or '.join(WIN_FLAGS[2:])}, and"
        f" {spec.name} is neither; --episode N picks any episode"
    )


def check_lost_applies(options: VideoSettings, spec: EnvSpec) -> None:
    """Whether a game in Python tells its losses shows only once it is played."""
    if options.lost and not spec.headline.endswith("win_rate") and not is_python_game(spec.name):
        raise has_no_losses(spec)


def too_few_lost(n_lost: int, n_played: int) -> UserError:
    return UserError(
        f"{f'only {n_lost:,}' if n_lost else 'none'} of the {n_played:,} episodes"
        f" {'were' if n_lost > 1 else 'was'} lost; raise --episodes, or try another --seed"
    )


class _Choice:
    """Counts an evaluation's episodes until the one that the settings ask for."""

    def __init__(self, options: VideoSettings, spec: EnvSpec) -> None:
        self._options, self._spec, self._left = options, spec, options.episode or 1
        self._n_played = self._n_judged = 0
        check_lost_applies(options, spec)

    @property
    def may_be_next(self) -> bool:
        return self._left == 1

    def is_made(self, episode: Episode) -> bool:
        won = was_won(episode)
        self._n_played, self._n_judged = self._n_played + 1, self._n_judged + (won is not None)
        self._left -= not self._options.lost or won is False
        if self._left == 0 and (self._options.lost or self._options.episode):
            outcome = "" if won is None else "won, " if won else "lost, "
            among = "the losing lines" if self._options.losing_lines else "the evaluation"
            _log.info(
                f"Episode {self._n_played:,} of {among}: {outcome}a return of"
                f" {episode.return_N.mean():.2f} in {episode.length:,} steps"
            )
        return self._left == 0

    def not_found(self) -> UserError:
        if not self._n_judged:
            return has_no_losses(self._spec)
        return too_few_lost((self._options.episode or 1) - self._left, self._n_played)


@dataclass(frozen=True)
class _Announced:
    """The battles' heuristic has no chance, and its orders outside the masks pass only if it gives them."""

    heuristic: Policy
    played: Policy

    @property
    def memory_size(self) -> int:
        return self.heuristic.memory_size

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        return self.played.act(step, self.heuristic.act(step, memory_ENM, rng)[1], rng)


def film_chosen(recipe: PolicyRecipe, options: VideoSettings, progress: Progress | None) -> _Film:
    choice, n_episodes = _Choice(options, recipe.spec), options.evaluated_episodes
    seeds, rng = evaluation_chance(n_episodes, options.seed, recipe.lines)
    with closing(open_game(recipe.game, 1, drawing=True)) as env:
        film = _Film(env)
        if n_episodes == 1 or not recipe.spec.obeys_seeds:
            # Such a game may never give an episode twice, so whichever may be the one is drawn as it goes.
            policy = recipe.as_played(recipe.build(env), options.obs_noise)
            film.start_again(rolling=choice.may_be_next)
            for episode in each_episode(env, policy, seeds, rng, n_envs=1, watch=film.watch):
                if choice.is_made(episode):
                    return film.mark(episode.marks)
                film.start_again(rolling=choice.may_be_next)
            raise choice.not_found()
        episodes = evaluation(recipe, n_episodes, options.seed, options.obs_noise, progress, keep=_action)
        with closing(episodes):
            for seed, episode in zip(seeds, episodes, strict=True):
                if choice.is_made(episode):
                    again: Policy = FixedActions(iter(episode.kept[1:]))
                    if recipe.source == "heuristic" and is_battle(recipe.spec.name):
                        again = _Announced(recipe.build(env), again)
                    play_episodes(env, again, [seed], rng, n_envs=1, watch=film.watch)
                    return film.mark(episode.marks)
    raise choice.not_found()


def _action(step: Step, slot: int, action_N: Array | None) -> Array | None:
    return None if action_N is None else action_N.copy()
