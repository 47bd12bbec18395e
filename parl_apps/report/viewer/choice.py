"""Which episodes of an evaluation a page holds, for one policy or two."""

from collections.abc import Container, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_validator

from parl_apps.envs.lookup import is_built_in
from parl_apps.errors import UserError
from parl_apps.policies.evaluate import Progress, evaluation
from parl_apps.policies.load import PolicyRecipe
from parl_apps.policies.own import source_name
from parl_apps.report.video import VideoSettings, check_lost_applies, has_no_losses, too_few_lost, was_won
from parl_apps.report.viewer.reasons import Explainer
from parl_apps.report.viewer.takes import play
from parl_apps.rollout.episodes import Episode
from parl_apps.settings import PositiveCount

MAX_SHOWN = 100


class ViewerSettings(VideoSettings):
    show: Annotated[PositiveCount, Field(le=MAX_SHOWN)] = 10
    """The most episodes that a page holds. Up to half are picked for being lost, or else for a low return."""
    beside: str | None = None
    """Another policy, which a page shows beside the first in the same episodes."""

    @field_validator("beside", mode="before")
    @classmethod
    def _named(cls, source: Any) -> str | None:
        return None if source is None else source_name(source)


@dataclass
class Side:
    """One policy's part of a page."""

    recipe: PolicyRecipe
    explainer: Explainer
    episodes: list[Episode]
    """Each has its take as `kept`."""


class _Picker:
    """Sees an evaluation's episodes in order, and holds only those that may yet be shown."""

    def __init__(self, options: ViewerSettings) -> None:
        self._options, self.held, self.results = options, dict[int, Episode](), list[bool | None]()

    def pick_from(self, episodes: Iterable[Episode]) -> None:
        options, n_matching = self._options, 0
        for number, episode in enumerate(episodes, 1):
            self.results.append(was_won(episode))
            if options.lost and self.results[-1] is not False:
                continue
            n_matching += 1
            if options.episode in (None, n_matching):
                self.held[number] = episode
            if len(self.held) > options.show:
                worst = self._worst()[: (options.show + 1) // 2]
                del self.held[max(self.held.keys() - worst)]
            if n_matching == options.episode or (options.lost and len(self.held) == options.show):
                break

    def _worst(self) -> list[int]:
        if all(result is None for result in self.results):
            return sorted(self.held, key=lambda number: self.held[number].return_N.mean())
        return [number for number in self.held if self.results[number - 1] is False]

    def words(self) -> str:
        options, n_played, n_shown = self._options, len(self.results), len(self.held)
        if options.losing_lines:
            return f"Shown: {n_shown} of the {options.episodes:,} losing lines of {options.losing_lines}."
        words = f"Shown: {n_shown} of {n_played:,} episodes of the evaluation with seed {options.seed}."
        if any(result is not None for result in self.results):
            words += f" Lost or out of time: {self.results.count(False):,} of the {n_played:,}."
        is_fair = options.episode or n_shown == n_played
        return words + " The worst are picked on purpose, so these are no fair sample." * (not is_fair)


def _n_episodes(options: ViewerSettings, recipe: PolicyRecipe) -> int:
    """Someone else's game may be slow, and is drawn at every step, so it plays no more than is shown."""
    if options.losing_lines and not options.lost:
        return options.episode or min(options.show, options.episodes)
    is_asked = options.lost or options.episode or "episodes" in options.model_fields_set
    if is_asked or is_built_in(recipe.spec.name):
        return max(options.episodes, options.episode or 1)
    return options.show


def _check_same_starts(sides: Sequence[Side]) -> None:
    for ours, theirs in zip(sides[0].episodes, sides[-1].episodes, strict=True):
        if not np.array_equal(ours.kept[0].start_NO, theirs.kept[0].start_NO):
            raise UserError(
                f"{sides[0].recipe.spec.name} began episode {ours.kept[0].number} otherwise for each policy, "
                "so --beside cannot compare them; make its reset use the seed, or write a page for each"
            )


def film(
    recipes: Sequence[PolicyRecipe], options: ViewerSettings, progress: Progress | None
) -> tuple[list[Side], str]:
    """The first policy's results pick the episodes. Also returns words on how."""
    first, picker, n_episodes = recipes[0], _Picker(options), _n_episodes(options, recipes[0])
    check_lost_applies(options, first.spec)
    sides = [Side(recipe, Explainer(recipe), []) for recipe in recipes]

    def played(side: Side, wanted: Container[int]) -> Generator[Episode, None, None]:
        attack = partial(side.recipe.as_played, obs_noise=options.obs_noise)
        return play(side.recipe, side.explainer, attack, n_episodes, options.seed, wanted, progress)

    # Games that are played many at a time repeat themselves, so the results can be known beforehand.
    if looks_ahead := first.slots(n_episodes) > 1 and (n_episodes > options.show or bool(options.episode)):
        episodes = evaluation(first, n_episodes, options.seed, options.obs_noise, progress)
    elif options.episode and not options.lost:
        episodes = played(sides[0], [options.episode])
    else:
        episodes = played(sides[0], range(1, n_episodes + 1))
    with closing(episodes):
        picker.pick_from(episodes)
    if not picker.held:
        if all(result is None for result in picker.results):
            raise has_no_losses(first.spec)
        raise too_few_lost(picker.results.count(False), n_episodes)
    sides[0].episodes = list(picker.held.values())
    for side in sides if looks_ahead else sides[1:]:
        with closing(played(side, picker.held)) as episodes:
            side.episodes = [episode for episode in islice(episodes, max(picker.held)) if episode.kept[0]]
    _check_same_starts(sides)
    return sides, picker.words()
