"""The sizes past which a run is refused on any machine. They bind training only: any stored policy plays."""

from parl_apps.config.schema import TrainSettings
from parl_apps.envs.contract import EnvSpec
from parl_apps.envs.lookup import is_python_game
from parl_apps.errors import UserError
from parl_apps.policies.evaluate import MAX_EPISODES
from parl_apps.settings import flag_for

LIMITS = {
    "actors": 1024,
    "envs_per_actor": 16_384,
    "round_steps": 65_536,
    "batch_size": 262_144,
    "test_episodes": 100_000,
    "final_episodes": MAX_EPISODES,
}
# What a copy of someone else's game takes cannot be worked out, so these are counted over all actors.
MAX_PYTHON_GAMES, MAX_PROGRAMS = 4096, 256
MAX_UPDATES_PER_STEP = 1000


def check_limits(settings: TrainSettings) -> None:
    for name, limit in LIMITS.items():
        if isinstance(value := getattr(settings, name, None), int) and value > limit:
            raise UserError(f"{flag_for(name)} {value:,} is over the limit of {limit:,}")
    if getattr(settings, "env_steps_per_update", 1) * MAX_UPDATES_PER_STEP < 1:
        raise UserError(f"--env-steps-per-update is under the limit of {1 / MAX_UPDATES_PER_STEP}")


def check_copies(settings: TrainSettings, spec: EnvSpec) -> None:
    if spec.external or spec.pixels or is_python_game(settings.env):
        limit = MAX_PROGRAMS if spec.external else MAX_PYTHON_GAMES
        if settings.n_slots > limit:
            raise UserError(
                f"{settings.n_slots:,} copies of {spec.name} are over the limit of {limit:,}; "
                f"lower --envs-per-actor{' or --actors' * (settings.actors > 1)}"
            )
