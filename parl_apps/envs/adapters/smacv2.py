"""`smacv2:NAME`: the real StarCraft II with SMACv2's random teams and starts."""

from parl_apps.envs.adapters.slots import Slots
from parl_apps.envs.adapters.starcraft.env import map_registry, open_battles
from parl_apps.envs.adapters.starcraft.host import Scenario
from parl_apps.envs.settings import SMACV2_OPTIONS, GameSettings
from parl_apps.envs.smacv2_names import NEVER_A_WHOLE_TEAM, PUBLISHED, RACES, TEAM_WEIGHTS, parse_scenario
from parl_apps.errors import UserError, unknown_name


def make(argument: str, n_envs: int, game: GameSettings, training: bool) -> Slots:
    if (parsed := parse_scenario(argument)) is None:
        raise unknown_name("SMACv2 scenario", argument, PUBLISHED)
    race, n_allies, n_enemies = parsed
    name = f"{race}_{n_allies}_vs_{n_enemies}"
    if n_enemies < n_allies:
        raise UserError(
            f"SMACv2 needs at least as many enemies as allies; only battle:{name} plays with fewer"
        )
    team = {"unit_types": list(RACES[race]), "weights": list(TEAM_WEIGHTS)}
    if never_alone := [unit for unit in RACES[race] if unit in NEVER_A_WHOLE_TEAM]:
        team["exception_unit_types"] = never_alone
    map_name = f"10gen_{race}"
    map_file = map_registry("smacv2", name)[map_name]["map_name"]
    options = {
        "map_name": map_name,
        "difficulty": game.difficulty,
        # The benchmark needs these two, though the package leaves them off.
        "use_unit_ranges": True,
        "obs_own_pos": True,
        **game.model_dump(include=set(SMACV2_OPTIONS), exclude_defaults=True),
        "capability_config": {
            "n_units": n_allies,
            "n_enemies": n_enemies,
            "team_gen": {"dist_type": "weighted_teams", "observe": True} | team,
            "start_positions": {"dist_type": "surrounded_and_reflect", "p": 0.5, "map_x": 32, "map_y": 32},
        },
    }
    scenario = Scenario("smacv2", "StarCraftCapabilityEnvWrapper", options)
    return open_battles(name, scenario, map_file, n_envs, game, training)
