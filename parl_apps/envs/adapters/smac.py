"""`smac:MAP`: the real StarCraft II on one of SMAC's maps."""

from parl_apps.envs.adapters.names import find_name
from parl_apps.envs.adapters.slots import Slots
from parl_apps.envs.adapters.starcraft.env import map_registry, open_battles
from parl_apps.envs.adapters.starcraft.host import Scenario
from parl_apps.envs.settings import GameSettings


def make(argument: str, n_envs: int, game: GameSettings, training: bool) -> Slots:
    name = find_name("SMAC map", argument, map_registry("smac", argument))
    scenario = Scenario("smac", "StarCraft2Env", {"map_name": name, "difficulty": game.difficulty})
    return open_battles(name, scenario, name, n_envs, game, training)
