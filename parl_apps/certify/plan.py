"""The settings resolved against a policy and its game. Users' mistakes surface here, before any work."""

import logging
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from parl_apps.certify.bounds import RADIUS_GRID, largest_radius, round_down
from parl_apps.certify.limits import ScoreLimits, limits_by_the_rules, no_limits
from parl_apps.certify.return_bounds import SHIFTS, percentile_rank
from parl_apps.certify.settings import CertifySettings
from parl_apps.envs.contract import Array, EnvSpec, Restorable
from parl_apps.envs.lookup import describe
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError, unknown_name
from parl_apps.policies.load import PolicyRecipe
from parl_apps.policies.opponents import open_game
from parl_apps.rollout.pool import check_cluster
from parl_apps.tasks.base.contract import Behaviour
from parl_apps.tasks.base.lookup import find_task

DEFAULT_HORIZON = 200
_CROP_S_SIGMA = 0.01
EARLY_STOP_SHARE = 0.1
"""The part of gre's failure chance that is set aside for the smaller samples that a stopped run can use."""
CURVE_SHARES = {"cdf_mean": 0.8, "expectation_mean": 0.1, "percentile_median": 0.1}
"""Of gre's failure chance. A win rate has only the first curve, which takes it all."""
_log = logging.getLogger(__name__)


def side_of(settings: CertifySettings, spec: EnvSpec) -> str | None:
    """The mean of rivals' returns is no one's score, so one side must be named."""
    sides = list(dict.fromkeys(spec.side_N))
    if settings.side is None:
        if sides:
            flags = " or ".join(f"--side {side}" for side in sides)
            raise UserError(f"{spec.name} has rivals, and a certificate is of one side's score; give {flags}")
    elif not sides:
        raise UserError(f"--side is for a game of rivals, and {spec.name} has none; leave it out")
    elif settings.side not in sides:
        raise unknown_name("--side", settings.side, sides)
    return settings.side


def _measure(settings: CertifySettings, spec: EnvSpec) -> str:
    if settings.method == "gre":
        if side := side_of(settings, spec):
            return f"{side}_return"
        return spec.headline if spec.n_agents > 1 else "mean_return"
    return "return" if settings.method == "lore" else "share_of_steps"


@dataclass(frozen=True)
class ProofPlan:
    settings: CertifySettings
    recipe: PolicyRecipe
    game: GameSettings
    """Ends episodes at the horizon; where limits are of whole episodes, a step later, to show which go on."""
    spec: EnvSpec
    horizon: int
    limits: ScoreLimits

    @classmethod
    def make(cls, settings: CertifySettings, recipe: PolicyRecipe) -> "ProofPlan":
        if not settings.sigma:
            trained_with = recipe.settings.obs_noise if recipe.task else 0.0
            settings = settings.model_copy(update={"sigma": (trained_with or _CROP_S_SIGMA,)})
        whole = recipe.spec.max_steps
        horizon = settings.horizon or (whole if recipe.spec.n_agents > 1 else DEFAULT_HORIZON)
        horizon = horizon if recipe.spec.open_ended else min(horizon, whole)
        game = recipe.game.model_copy(update={"max_episode_steps": horizon})
        spec = describe(game)
        limits = (
            ScoreLimits(given[0], given[1]) if (given := settings.score_range) else limits_by_the_rules(spec)
        )
        if _measure(settings, spec) == "win_rate":
            limits = ScoreLimits(0.0, 1.0)
        elif limits.of_whole_episodes and settings.method == "gre":
            game = game.model_copy(update={"max_episode_steps": horizon + 1})
            spec = describe(game)
        elif limits.of_whole_episodes:
            limits = ScoreLimits(-np.inf, np.inf)
        plan = cls(settings, recipe, game, spec, horizon, limits)
        plan._check()
        if plan._hopeless:
            flag = "--max-episodes" if settings.method == "gre" and settings.max_episodes else "--m"
            _log.warning("%s is too small to certify anything at this confidence; raise it", flag)
        return plan

    @property
    def episodes(self) -> int:
        return self.settings.max_episodes or (self.settings.m if self.settings.method == "gre" else 10)

    @property
    def max_seconds(self) -> float:
        return self.settings.max_seconds or (3600 if self.spec.pixels else 300)

    @property
    def measure(self) -> str:
        return _measure(self.settings, self.spec)

    @property
    def is_win_rate(self) -> bool:
        return self.measure == "win_rate"

    @property
    def limits_are_anothers_word(self) -> bool:
        """They come from the user or from someone else's game, and not from rules that are known here."""
        return not self.is_win_rate and bool(self.settings.score_range or not self.spec.obeys_seeds)

    @property
    def one_copy(self) -> bool:
        """Nothing vouches that gre's episodes are independent, so they are played as `eval` plays them."""
        return self.spec.external or not self.spec.obeys_seeds or self.recipe.is_own

    def counted(self, score_M: Array, length_M: Array) -> Array:
        """An episode that outlasts the horizon, where only whole ones have limits, counts as the lowest."""
        score_M = np.where(length_M > self.horizon, self.limits.low, score_M)
        self.limits.check(score_M.min())
        self.limits.check(score_M.max())
        return score_M.clip(self.limits.low, self.limits.high)

    @property
    def delta(self) -> float:
        """Each single bound's failure chance, such that all of them together keep `conf_bound`."""
        bounds_per_sigma = {
            # For each radius of the grid, a path of the horizon and one of each opening, which together are
            # no longer; and both bounds of each action along the unattacked path.
            "lore": self.spec.n_actions * self.horizon * (2 * len(RADIUS_GRID) + 2),
            "loact": self.spec.n_actions * self.horizon * self.episodes,
            "gre": 1,
        }[self.settings.method]
        return self.settings.conf_bound / (len(self.settings.sigma) * bounds_per_sigma)

    @property
    def _hopeless(self) -> bool:
        if self.settings.method == "gre":
            delta = CURVE_SHARES["percentile_median"] * self.delta / len(SHIFTS)
            return not self.is_win_rate and not percentile_rank(self.episodes, 0.5, 0, delta)
        radius = largest_radius(self.settings.m, self.delta, self.settings.bound, 1.0)
        return not round_down(np.array(radius), 1.0)

    def _blank_behaviour(self) -> Behaviour:
        from parl_apps.tasks.base.plugins import make_behaviour  # loads Paddle

        if self.recipe.task is None:
            return self.recipe.behaviour()
        return make_behaviour(find_task(str(self.recipe.task)), self.recipe.settings, self.recipe.spec)

    def _check(self) -> None:
        method, spec = self.settings.method, self.spec
        check_cluster(self.settings.actors, self.settings.cluster, self.settings.key_file)
        if self.settings.attack and not self.recipe.has_network:
            raise UserError(f"--attack follows a network's gradients, and {self.recipe.source} has none")
        if method == "gre":
            if not self.limits.finite:
                raise no_limits(spec)
            return
        chooses_alone = spec.discrete and spec.n_agents == 1 and spec.n_actions > 1
        if not (chooses_alone and self.recipe.has_network and self._blank_behaviour().memory_size == 0):
            raise UserError(
                f"--method {method} certifies a network with no memory, such as DQN's, that plays alone "
                "and has a choice of actions; "
                f"for {self.recipe.source} on {spec.name}, use --method gre"
            )
        if method == "lore":
            with closing(open_game(self.game, 1)) as env:
                if not isinstance(env, Restorable):
                    raise UserError(
                        f"lore must save and restore the game, which {spec.name} cannot; "
                        "use --method gre or loact"
                    )
