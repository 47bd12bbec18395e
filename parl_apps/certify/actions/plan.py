"""The settings resolved against a policy and its game: what counts as a win, and from which starts."""

from dataclasses import dataclass

import numpy as np

from parl_apps.certify.plan import side_of
from parl_apps.certify.settings import CertifySettings
from parl_apps.envs.contract import WIN_FLAGS, Array, EnvSpec, Flags, Step
from parl_apps.envs.lookup import describe
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError
from parl_apps.policies.load import PolicyRecipe
from parl_apps.rollout.pool import check_cluster
from parl_apps.rollout.seeds import Purpose, draw_seeds

_DEFAULT_STARTS, _DEFAULT_SECONDS = 500, 3600


@dataclass(frozen=True)
class SearchPlan:
    settings: CertifySettings
    recipe: PolicyRecipe
    game: GameSettings
    """Ends episodes at the horizon."""
    spec: EnvSpec
    side: str | None

    @classmethod
    def make(cls, settings: CertifySettings, recipe: PolicyRecipe) -> "SearchPlan":
        spec = recipe.spec
        if not spec.discrete:
            raise UserError(f"{spec.name} has continuous actions, which no search can list; use --method gre")
        if spec.external:
            raise UserError(
                f"{spec.name} is another program, whose episodes cannot be played again exactly; "
                "use --method gre, or a built-in game"
            )
        check_cluster(settings.actors, settings.cluster, settings.key_file)
        horizon = settings.horizon or spec.max_steps
        horizon = horizon if spec.open_ended else min(horizon, spec.max_steps)
        game = recipe.game.model_copy(update={"max_episode_steps": horizon})
        return cls(settings, recipe, game, describe(game), side_of(settings, spec))

    @property
    def horizon(self) -> int:
        return self.spec.max_steps

    @property
    def max_seconds(self) -> float:
        return self.settings.max_seconds or _DEFAULT_SECONDS

    @property
    def max_nodes(self) -> float:
        return self.settings.max_nodes if "max_nodes" in self.settings.model_fields_set else np.inf

    @property
    def seeds(self) -> list[int]:
        """The policy's checksum joins in drawing them. So one that has learned from a certificate's losing
        lines, or from any other recording, is not then certified on those very starts."""
        count = self.settings.m if "m" in self.settings.model_fields_set else _DEFAULT_STARTS
        rng = np.random.default_rng((self.settings.seed, int(self.recipe.sha256, 16)))
        return draw_seeds(Purpose.SCORING, count, rng).tolist()

    @property
    def is_vouched_for(self) -> bool:
        """Neither the game nor the policy is a user's class, which may keep what it likes."""
        return self.spec.obeys_seeds and not self.recipe.is_own

    @property
    def win_flags(self) -> tuple[str, ...]:
        return (f"{self.side}_win_rate",) if self.side else WIN_FLAGS

    def won(self, step: Step, slot_R: Array, return_RN: Array) -> Flags:
        """Of slots whose episodes have just ended."""
        if (least := self.settings.win_return) is not None:
            counted_N = np.equal(self.spec.side_N, self.side) if self.side else slice(None)
            return return_RN[:, counted_N].mean(axis=1) >= least
        if name := next((name for name in self.win_flags if name in step.measures), None):
            flag_R = step.measures[name][slot_R]
        else:
            told = [step.reported_E[slot] for slot in slot_R]
            flag_R = np.array([next((one[n] for n in self.win_flags if n in one), 0) for one in told])
        return step.terminated_E[slot_R] & (flag_R >= 1)
