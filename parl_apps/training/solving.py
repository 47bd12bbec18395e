"""When a run has solved its game.

Among many evaluations a weak policy passes one by luck, so a pass counts only once fresh episodes confirm it.
"""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, stdev

from parl_apps.config.schema import TrainSettings
from parl_apps.envs.contract import Seeds
from parl_apps.rollout.episodes import Episode
from parl_apps.rollout.seeds import Purpose, Stream, draw_seeds, stream

FEWEST_CONFIRMING, MOST_CONFIRMING = 100, 1000
_FEWEST_AT_ONCE = 25
_STANDARD_ERRORS = 2.576
"""One try in 200 passes by luck, since a policy that hovers near the threshold gets many tries."""


def reaches(value: float, threshold: float | None) -> bool:
    # Sums of tenths fall a rounding error short of the threshold that they equal.
    return threshold is not None and value >= threshold - 1e-9


def confirming_scores(
    tested: Sequence[Episode],
    play: Callable[[Seeds], list[Episode]],
    measure: str,
    settings: TrainSettings,
    round: int,
) -> list[float]:
    """Scores of fresh episodes that show the policy behind `tested` to be above the threshold, or none."""
    threshold = settings.success_threshold
    if not tested or not reaches(fmean(episode.scores[measure] for episode in tested), threshold):
        return []
    count = min(max(settings.final_episodes, FEWEST_CONFIRMING), MOST_CONFIRMING)
    seeds = draw_seeds(Purpose.CHOOSING_THE_BEST, count, stream(settings.seed, Stream.CONFIRMING, round))
    at_once, scores = max(settings.test_episodes, _FEWEST_AT_ONCE), list[float]()
    while len(scores) < count:
        scores += [episode.scores[measure] for episode in play(seeds[len(scores) :][:at_once])]
        if not reaches(fmean(scores), threshold):
            return []
    standard_error = stdev(scores) / math.sqrt(count)
    return scores if reaches(fmean(scores) - _STANDARD_ERRORS * standard_error, threshold) else []
