"""Which units a battle's type bits stand for."""

from dataclasses import replace

from parl_apps.envs.battle.maps import BattleMap, load_map
from parl_apps.envs.contract import EnvSpec
from parl_apps.envs.settings import GameSettings


def naming_units(spec: EnvSpec, game: GameSettings, army: int = 0) -> EnvSpec:
    """The spec of one army, with the names in its `entities`."""
    if spec.entities is None:
        return spec
    scenario = load_map(game.env.partition(":")[2].strip(), game.facts.map_content)[1]
    allies, enemies = tuple(scenario.type_bits), tuple(scenario.foe_bits)
    if isinstance(scenario, BattleMap) and not allies:
        sides = scenario.allies, scenario.enemies
        allies, enemies = (sides[army][0].unit,), (sides[1 - army][0].unit,)
    return replace(spec, entities=replace(spec.entities, ally_types=allies, enemy_types=enemies))
