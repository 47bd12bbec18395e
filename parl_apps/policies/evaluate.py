"""Scoring a policy on fresh episodes."""

import logging
import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from parl_apps.config import trust
from parl_apps.envs.contract import Array, Policy, Seeds, Step, is_rate
from parl_apps.envs.lookup import options_of
from parl_apps.envs.settings import GameSettings, idle_rewards, own_rewards
from parl_apps.envs.several_maps import short_name
from parl_apps.errors import UserError
from parl_apps.interop.weights.contract import FileSettings
from parl_apps.policies.certified import CertifiedRecipe, open_smoothed
from parl_apps.policies.load import PolicyRecipe
from parl_apps.policies.opponents import facing_opponents, open_game
from parl_apps.policies.own import PolicySource
from parl_apps.rollout.episodes import Episode, Keep, each_episode, reported_values
from parl_apps.rollout.seeds import Purpose, draw_seeds
from parl_apps.runtime.device import select_device
from parl_apps.settings import Count, PositiveCount, refuse_idle
from parl_apps.threats.attacker import Attacker, check_victim
from parl_apps.threats.lines import LosingLines

MAX_EPISODES = 1_000_000
Progress = Callable[[float, float, str], None]
"""Told how much is done, of how much, with a few words on how it is going."""
Options = TypeVar("Options", bound="EvalSettings")
_log = logging.getLogger(__name__)


class PlaySettings(FileSettings, GameSettings):
    env: str | None = None  # type: ignore[assignment]
    """The game; by default the one that a run was trained on."""
    seed: Count = 0
    """Decides the episodes, which are never ones that a run trained on."""
    sigma: PositiveFloat | None = None
    """Which of a certificate's smoothed policies to play; by default the one in its statement."""
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """Where a network computes; auto takes a GPU only for pixels or a large model."""

    @property
    def game_options(self) -> dict[str, Any]:
        return self.model_dump(include=set(GameSettings.model_fields), exclude_unset=True)

    def open(
        self, policy: PolicySource, *, plays_its_game: bool = True, on_several: bool = False
    ) -> PolicyRecipe:
        recipe = open_smoothed(policy, self.game_options, self, self.sigma)
        (recipe if on_several else recipe.on_one_map()).check_knows_the_units()
        if plays_its_game or "opponent" in self.model_fields_set:
            recipe = facing_opponents(recipe)
        if recipe.has_network or self.device == "gpu":
            select_device(self.device, pixels=recipe.spec.pixels, count_weights=recipe.count_weights)
        return recipe


class ScoreSettings(PlaySettings):
    episodes: Annotated[PositiveCount, Field(le=MAX_EPISODES)] = 100
    """Episodes to play, on each map if there are several."""
    obs_noise: NonNegativeFloat = 0.0
    """Standard deviation of Gaussian noise on the observations (pixels count from 0 to 1)."""


class EvalSettings(ScoreSettings):
    attacker: Annotated[str, Field(min_length=1)] | None = None
    """Play under the attacker that `attack` saved in this folder."""
    losing_lines: Annotated[str, Field(min_length=1)] | None = None
    """Play the lost starts of this certificate against forced actions, and force what it found."""

    def fitted_to(self: Options, recipe: PolicyRecipe) -> Options:
        """All the losing lines are played, unless fewer episodes are asked for."""
        if recipe.lines is None:
            return self
        count = len(recipe.lines.seeds)
        asked = self.episodes if "episodes" in self.model_fields_set else count
        if max(asked, getattr(self, "episode", None) or 0) > count:
            raise UserError(f"{self.losing_lines} has only {count:,} losing lines; ask for no episode beyond")
        return self.model_copy(update={"episodes": asked})

    def open(
        self, policy: PolicySource, *, plays_its_game: bool = True, on_several: bool = False
    ) -> PolicyRecipe:
        attacker = Attacker.read(self.attacker) if self.attacker else None
        on_several &= not (attacker or self.losing_lines)
        recipe = super().open(policy, plays_its_game=plays_its_game, on_several=on_several)
        if self.losing_lines:
            refuse_idle(
                {"attacker": "with --losing-lines, which are an attack already"}, self.model_fields_set
            )
            lines = LosingLines.read(self.losing_lines, recipe.spec)
            lines.warn_of_another_game(recipe.spec)
            if lines.policy_sha256 != recipe.sha256:
                _log.info("Those lines were found against another policy, so a new search may find others")
            return replace(recipe, lines=lines)
        if attacker is None:
            return recipe
        attacker.powers.check(recipe.spec, "an attacker with --threat")
        check_victim(attacker.powers, recipe.source, has_scores=recipe.scoring_network() is not None)
        attacker.network(recipe.spec)
        if attacker.about.policy_sha256 != recipe.sha256:
            _log.info("That attacker learned against another policy, so a fresh one may do more harm")
        return replace(recipe, attacker=attacker)


def mean_scores(episodes: Sequence[Episode]) -> dict[str, float]:
    scores = [episode.scores for episode in episodes]
    return {name: float(np.mean([score[name] for score in scores])) for name in scores[0]} if scores else {}


def interval_95(values: Array, *, is_rate: bool = False) -> list[float] | None:
    """Wilson's interval for a share of wins, which stays honest at 0% and 100%; Student's for other means."""
    # Slow to load. scipy.stats has both intervals, but would add half a second and 45 MB to every run.
    from scipy.special import ndtri, stdtrit

    n, centre = len(values), float(values.mean())
    if is_rate and np.isin(values, (0, 1)).all():
        z = float(ndtri(0.975))
        half = z * math.sqrt(centre * (1 - centre) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
        centre = (centre + z**2 / (2 * n)) / (1 + z**2 / n)
    elif n > 1:
        half = float(stdtrit(n - 1, 0.975) * values.std(ddof=1)) / math.sqrt(n)
    else:
        return None
    low, high = centre - half, centre + half
    return [max(low, 0.0), min(high, 1.0)] if is_rate else [low, high]


def _with_intervals(episodes: Sequence[Episode]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, mean in mean_scores(episodes).items():
        values = np.array([episode.scores[name] for episode in episodes], float)
        found[name], found[f"{name}_ci95"] = mean, interval_95(values, is_rate=is_rate(name))
    return found


def scores_by(what: Literal["opponent", "map"], episodes: Sequence[Episode]) -> dict[str, dict[str, Any]]:
    """For each of several, and empty where there is only one. Maps keep their order."""
    groups: dict[str, list[Episode]] = {}
    for episode in episodes:
        if name := getattr(episode, what):
            groups.setdefault(name, []).append(episode)
    names = sorted(groups) if what == "opponent" else list(groups)
    return {name: {"episodes": len(groups[name]), **_with_intervals(groups[name])} for name in names}


def evaluation_chance(
    n_episodes: int, seed: int, lines: LosingLines | None = None
) -> tuple[Seeds, np.random.Generator]:
    """The episodes' seeds, and the generator that the policy then draws from."""
    rng = np.random.default_rng(seed)
    if lines:
        return np.array(lines.seeds[:n_episodes], np.uint64), rng
    return draw_seeds(Purpose.SCORING, n_episodes, rng), rng


def evaluation(
    recipe: PolicyRecipe,
    n_episodes: int,
    seed: int,
    obs_noise: float = 0.0,
    progress: Progress | None = None,
    *,
    keep: Keep | None = None,
    n_envs: int | None = None,
    wrap: Callable[[Policy], Policy] = lambda policy: policy,
) -> Generator[Episode, None, None]:
    """The episodes that `eval` scores, `record` writes and `replay` picks from."""
    n_envs = n_envs or recipe.slots(n_episodes)
    was_done_E, finished = np.ones(n_envs, bool), 0

    def count_endings(step: Step) -> None:
        nonlocal was_done_E, finished
        finished += int((step.done_E & ~was_done_E & ~step.crashed_E).sum())
        was_done_E = step.done_E
        if progress:
            progress(finished, n_episodes, "episodes")

    with closing(open_game(recipe.game, n_envs)) as env:
        policy = recipe.as_played(wrap(recipe.build(env)), obs_noise)
        chance = evaluation_chance(n_episodes, seed, recipe.lines)
        yield from each_episode(env, policy, *chance, n_envs=n_envs, watch=count_endings, keep=keep)


def score(
    recipe: PolicyRecipe, n_episodes: int, seed: int, obs_noise: float = 0.0, progress: Progress | None = None
) -> dict[str, Any]:
    """On several maps, each plays the `n_episodes` that it would alone."""
    episodes: list[Episode] = []
    maps = recipe.on_each_map()

    def of_all_maps(done: float, total: float, note: str) -> None:
        if progress:
            progress(len(episodes) + done, len(maps) * total, note)

    for each in maps:
        played, name = evaluation(each, n_episodes, seed, obs_noise, of_all_maps), short_name(each.spec)
        episodes += [replace(episode, map=name) if recipe.spec.maps else episode for episode in played]
    result: dict[str, Any] = {
        "env": recipe.spec.name,
        "game": recipe.spec.title,
        "episodes": len(episodes),
        "seed": seed,
        "obs_noise": obs_noise,
    }
    if isinstance(recipe, CertifiedRecipe):
        result["smoothing"] = recipe.smoothing
    if recipe.attacker:
        threat = recipe.attacker.threat(recipe.spec)
        spent = np.mean([threat.spent(episode.marks[threat.mark]) for episode in episodes])
        result["attack"] = recipe.attacker.as_settings() | {"mean_spent": float(spent)}
    if recipe.lines:
        result["losing_lines"] = recipe.lines.source
    if recipe.spec.rules_version:
        result["rules_version"] = recipe.spec.rules_version
    if rewards := own_rewards(recipe.game):
        result["reward_options"] = rewards
    if "opponent" in options_of(recipe.spec.name):
        result["opponent"] = recipe.game.opponent_labels
    result |= _with_intervals(episodes)
    result |= {f"by_{what}": found for what in ("opponent", "map") if (found := scores_by(what, episodes))}
    for name, values in reported_values(episodes).items():
        interval = interval_95(values, is_rate=bool(np.isin(values, (0, 1)).all()))
        result[name], result[f"{name}_ci95"] = float(values.mean()), interval
        if len(values) < len(episodes):
            result[f"{name}_episodes"] = len(values)
    return result


@trust.takes_trust_code
def evaluate(policy: PolicySource, *, progress: Progress | None = None, **settings: Any) -> dict[str, Any]:
    """Score a run folder, a weights file, your own class or a baseline. Settings are the flags of `eval`."""
    options = EvalSettings.parse(settings)
    recipe = options.open(policy, on_several=True)
    refuse_idle(idle_rewards(recipe.game), options.model_fields_set)
    return score(recipe, options.fitted_to(recipe).episodes, options.seed, options.obs_noise, progress)
