"""The settings resolved against a policy and its game. Users' mistakes surface here, before any work."""

import logging
import math
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from parl_apps.certify.bounds import RADIUS_GRID, largest_radius, round_down
from parl_apps.certify.return_bounds import SHIFTS, percentile_rank
from parl_apps.certify.settings import CertifySettings
from parl_apps.envs.contract import EnvSpec, Restorable
from parl_apps.envs.lookup import describe, make_env
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError
from parl_apps.policies.recipe import PolicyRecipe
from parl_apps.tasks.contract import Behaviour
from parl_apps.tasks.lookup import find_task

DEFAULT_HORIZON = 200
EARLY_STOP_SHARE = 0.1
"""The part of gre's failure chance that is set aside for the smaller samples that a stopped run can use."""
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ProofPlan:
    settings: CertifySettings
    recipe: PolicyRecipe
    game: GameSettings
    """Ends episodes at the horizon."""
    spec: EnvSpec

    @classmethod
    def make(cls, settings: CertifySettings, recipe: PolicyRecipe) -> "ProofPlan":
        whole = recipe.spec.max_steps
        horizon = settings.max_frames_per_episode or (whole if recipe.spec.n_agents > 1 else DEFAULT_HORIZON)
        game = recipe.game.model_copy(update={"max_episode_steps": min(horizon, whole)})
        plan = cls(settings, recipe, game, describe(game))
        plan._check()
        if plan._hopeless:
            flag = "--max-episodes" if settings.method == "gre" and settings.max_episodes else "--m"
            _log.warning("%s is too small to certify anything at this confidence; raise it", flag)
        return plan

    @property
    def horizon(self) -> int:
        return self.spec.max_steps

    @property
    def episodes(self) -> int:
        return self.settings.max_episodes or (self.settings.m if self.settings.method == "gre" else 10)

    @property
    def max_seconds(self) -> float:
        return self.settings.max_seconds or (3600 if self.spec.pixels else 300)

    @property
    def measure(self) -> str:
        if self.settings.method == "gre":
            return self.spec.headline if self.spec.n_agents > 1 else "mean_return"
        return "return" if self.settings.method == "lore" else "share_of_steps"

    @property
    def is_win_rate(self) -> bool:
        return self.measure == "win_rate"

    @property
    def score_range(self) -> tuple[float, float]:
        """What the rules allow within the horizon; infinite where they do not say."""
        if self.is_win_rate:
            return 0.0, 1.0
        if self.settings.score_range:
            return self.settings.score_range[0], self.settings.score_range[1]
        low, high = self.spec.return_range or (-math.inf, math.inf)
        least, most = self.spec.reward_range or (-math.inf, math.inf)
        return max(low, min(least, least * self.horizon)), min(high, max(most, most * self.horizon))

    @property
    def delta(self) -> float:
        """Each single bound's failure chance, such that all of them together keep `conf_bound`."""
        bounds_per_sigma = {
            "lore": self.spec.n_actions * self.horizon * len(RADIUS_GRID),
            "loact": self.spec.n_actions * self.horizon * self.episodes,
            "gre": 1 if self.is_win_rate else 3,
        }[self.settings.method]
        return self.settings.conf_bound / (len(self.settings.sigma) * bounds_per_sigma)

    @property
    def _hopeless(self) -> bool:
        if self.settings.method == "gre":
            return not self.is_win_rate and not percentile_rank(
                self.episodes, 0.5, 0, self.delta / len(SHIFTS)
            )
        radius = largest_radius(self.settings.m, self.delta, self.settings.bound, 1.0)
        return not round_down(np.array(radius), 1.0)

    def _blank_behaviour(self) -> Behaviour:
        from parl_apps.tasks.building import make_behaviour  # loads Paddle

        if self.recipe.task is None:
            return self.recipe.behaviour()
        return make_behaviour(find_task(str(self.recipe.task)), self.recipe.settings, self.recipe.spec)

    def _check(self) -> None:
        method, spec = self.settings.method, self.spec
        if self.settings.attack and not self.recipe.has_network:
            raise UserError(f"--attack follows a network's gradients, and {self.recipe.source} has none")
        if method == "gre":
            if not all(map(math.isfinite, self.score_range)):
                raise UserError(
                    f"gre needs the lowest and highest score {spec.name} allows in {self.horizon} steps; "
                    "give them as --score-range LOW HIGH"
                )
            return
        chooses_alone = spec.discrete and spec.n_agents == 1 and spec.n_actions > 1
        if not (chooses_alone and self.recipe.has_network and self._blank_behaviour().memory_size == 0):
            raise UserError(
                f"--method {method} certifies a network with no memory, such as DQN's, that plays alone "
                "and has a choice of actions; "
                f"for {self.recipe.source} on {spec.name}, use --method gre"
            )
        if method == "lore":
            with closing(make_env(self.game, 1)) as env:
                if not isinstance(env, Restorable):
                    raise UserError(
                        f"lore must save and restore the game, which {spec.name} cannot; "
                        "use --method gre or loact"
                    )
