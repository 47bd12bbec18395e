"""The flags of `tournament`, apart from the battles, so that `--help` loads no Numba."""

from typing import Annotated

from pydantic import Field

from parl_apps.envs.lookup import canonical_name, idle_options
from parl_apps.envs.settings import SMACV2_OPTIONS, GameSettings
from parl_apps.errors import UserError
from parl_apps.policies.evaluate import MAX_EPISODES
from parl_apps.settings import Count, PositiveCount, Settings, refuse_idle


class TournamentSettings(Settings):
    env: str | None = None
    """The map, as MAP or battle:MAP. A map file will do."""
    episodes: Annotated[PositiveCount, Field(le=MAX_EPISODES)] = 100
    """Battles for each pair, from each side."""
    seed: Count = 0
    """Decides the battles, which are never ones that a run trained on."""
    max_episode_steps: PositiveCount | None = None
    """Call a battle drawn after this many steps; by default the map's own limit."""
    vary_rules: bool = GameSettings.model_fields["vary_rules"]  # type: ignore[assignment]
    prob_obs_enemy: float = GameSettings.model_fields["prob_obs_enemy"]  # type: ignore[assignment]
    action_mask: bool = GameSettings.model_fields["action_mask"]  # type: ignore[assignment]

    def game(self) -> GameSettings:
        if not self.env:
            raise UserError("a tournament needs a map; add --env, such as --env battle:3m")
        env = canonical_name(self.env if ":" in self.env else f"battle:{self.env}")
        if not env.startswith("battle:"):
            raise UserError(f"{env} has no second army to command; a tournament takes --env battle:MAP")
        refuse_idle(idle_options(env), self.model_fields_set)
        given = self.model_dump(
            include={"max_episode_steps", "vary_rules", *SMACV2_OPTIONS}, exclude_unset=True
        )
        return GameSettings.parse({"env": env, **given})
