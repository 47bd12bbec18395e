"""How a battle stands, and SMAC's reward for the change."""

from typing import NamedTuple

from parl_apps.envs.battle.combat import HEAL_RATE, SHIELD_REGEN
from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.battle.observation import Layout
from parl_apps.envs.battle.units import HEAL, LOOPS_PER_STEP, Battle
from parl_apps.envs.contract import Array
from parl_apps.envs.settings import GameSettings


class Reward(NamedTuple):
    """The `reward_*` settings, as compiled code can read them."""

    sparse: float
    only_positive: float
    death_value: float
    win: float
    defeat: float
    negative_scale: float
    scale: float
    scale_rate: float


def reward_of(game: GameSettings) -> Reward:
    return Reward(*(float(getattr(game, f"reward_{name}")) for name in Reward._fields))


@inner
def _tally(units: Array, death_value: float) -> tuple[float, float, int, bool]:
    """A side's worth to the other (health, shields and deaths to come) now and unhurt, its dead, and whether
    it is beaten: healers alone cannot fight on."""
    worth = full_worth = 0.0
    dead, beaten = 0, True
    for index in range(len(units)):
        unit = units[index]
        full_worth += unit.max_health + unit.max_shield + death_value
        if unit.health > 0:
            worth += float(unit.health) + float(unit.shield) + death_value
            beaten &= unit.weapon == HEAL
        else:
            dead += 1
    return worth, full_worth, dead, beaten


@inner
def settle(units: Array, battle: Battle, layout: Layout, reward: Reward) -> float:
    """Bring a battle's result up to date, and give the team's reward for what changed since the last time."""
    ally_worth, _, dead_allies, lost = _tally(units[: layout.n_allies], reward.death_value)
    enemy_worth, full_worth, dead_enemies, beaten = _tally(units[layout.n_allies :], reward.death_value)
    dealt, taken = battle.enemy_worth - enemy_worth, battle.ally_worth - ally_worth
    won = beaten and not lost
    # With nobody left it is a draw, but on a map with medivacs SMAC finds the defeat first.
    defeated = lost and (dead_allies + dead_enemies < len(units) or layout.healers != 0)
    battle.ally_worth, battle.enemy_worth = ally_worth, enemy_worth
    battle.dead_allies, battle.dead_enemies = dead_allies, dead_enemies
    battle.won, battle.terminated = won, beaten or lost
    if reward.sparse:
        paid = 1.0 * won - 1.0 * defeated
    else:
        if not reward.only_positive:
            paid = dealt - reward.negative_scale * taken
        else:  # SMAC takes the absolute value, so it pays for a step in which the enemies only regenerate.
            paid = max(dealt, 0.0) if layout.smacv2 else abs(dealt)
        paid += reward.win * won + reward.defeat * defeated
    return paid * reward.scale_rate / (full_worth + reward.win) if reward.scale else paid


def full_worth(units: Array, reward: Reward) -> float:
    return float((units["max_health"] + units["max_shield"]).sum()) + reward.death_value * len(units)


def return_range(allies: Array, enemies: Array, limit: int, reward: Reward) -> tuple[float, float]:
    low, high = min(reward.defeat, 0.0), full_worth(enemies, reward) + max(reward.win, reward.defeat)
    if reward.sparse:
        low, high = -1.0, 1.0
    elif reward.only_positive:
        regain = (
            enemies["health_regen"]
            + SHIELD_REGEN * (enemies["max_shield"] > 0)
            + HEAL_RATE * (enemies["weapon"] == HEAL)
        )
        # Whatever the enemies regain is paid twice: as they regain it, and as they lose it again.
        high += 2 * float(regain.sum()) * LOOPS_PER_STEP * limit
    else:
        low -= reward.negative_scale * full_worth(allies, reward)
    scale = reward.scale_rate / (full_worth(enemies, reward) + reward.win) if reward.scale else 1.0
    return low * scale, high * scale
