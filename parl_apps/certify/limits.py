"""The lowest and highest score that a certificate may count on, and whose word they rest on."""

import math
from dataclasses import dataclass

from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError

_ANY = (-math.inf, math.inf)


@dataclass(frozen=True)
class ScoreLimits:
    low: float
    high: float
    of_whole_episodes: bool = False
    """They say nothing of an episode that the horizon cuts short."""

    @property
    def finite(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)

    def check(self, score: float) -> None:
        """Float32 rewards may add up to a hair beyond a limit; anything more shows the limits to be false."""
        slack = 1e-6 * (self.high - self.low)
        if not self.low - slack <= score <= self.high + slack:
            raise UserError(
                f"an episode scored {score:g}, outside the range {self.low:g} to {self.high:g}; "
                "give the rules' true limits as --score-range LOW HIGH"
            )


def limits_by_the_rules(spec: EnvSpec) -> ScoreLimits:
    """Within `spec.max_steps`; infinite where the rules do not say."""
    low, high = spec.return_range or _ANY
    least, most = spec.reward_range or _ANY
    if spec.whole_steps not in (None, spec.max_steps):
        if spec.whole_steps == 0 and spec.reward_range is None:
            return ScoreLimits(low, high, of_whole_episodes=True)
        # Part of an episode can earn less than any whole one, as when a deposit is refunded at the end.
        only_gains = least >= 0 and (spec.whole_steps or math.inf) > spec.max_steps
        low, high = -math.inf, high if only_gains else math.inf
    steps = spec.max_steps
    return ScoreLimits(max(low, min(least, least * steps)), min(high, max(most, most * steps)))


def no_limits(spec: EnvSpec) -> UserError:
    if spec.whole_steps:
        return UserError(
            f"the return_range of {spec.name} is for whole episodes of {spec.whole_steps} steps, and says "
            f"nothing of ones that end after {spec.max_steps}; pass --horizon {spec.whole_steps} with no "
            "other step limit, or give the limits at this horizon as --score-range LOW HIGH"
        )
    return UserError(
        f"gre needs the lowest and highest score {spec.name} allows in {spec.max_steps} steps; "
        "give them as --score-range LOW HIGH"
    )


def false_reward_range(spec: EnvSpec, reward: float) -> UserError:
    low, high = spec.reward_range or _ANY
    return UserError(
        f"{spec.name} paid {reward:g} in one step, outside its reward_range of {low:g} to {high:g}; "
        "declare the rules' true limits"
    )
