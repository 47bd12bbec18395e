"""How a battle stands, and SMAC's reward for the change."""

from typing import NamedTuple

import numpy as np

from parl_apps.envs.battle.combat import HEAL_RATE, SHIELD_REGEN
from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.battle.observation import Layout
from parl_apps.envs.battle.units import HEAL, LOOPS_PER_STEP, Battle
from parl_apps.envs.contract import Array
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError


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
def _pay(
    dealt: float, taken: float, won: bool, defeated: bool, full_worth: float, layout: Layout, reward: Reward
) -> float:
    if reward.sparse:
        paid = 1.0 * won - 1.0 * defeated
    else:
        if not reward.only_positive:
            paid = dealt - reward.negative_scale * taken
        else:  # SMAC takes the absolute value, so it pays for a step in which the enemies only regenerate.
            paid = max(dealt, 0.0) if layout.smacv2 else abs(dealt)
        paid += reward.win * won + reward.defeat * defeated
    return paid * reward.scale_rate / (full_worth + reward.win) if reward.scale else paid


@inner
def settle(units: Array, battle: Battle, layouts: Array, reward: Reward) -> None:
    """Bring a battle's result up to date, and pay each army for what changed since the last time."""
    n_first = layouts[0].n_allies
    tallies = _tally(units[:n_first], reward.death_value), _tally(units[n_first:], reward.death_value)
    for army in range(2):
        (worth, _, dead, lost), (foes_worth, full_worth, foes_dead, beaten) = tallies[army], tallies[1 - army]
        dealt, taken = battle.worth[1 - army] - foes_worth, battle.worth[army] - worth
        won = beaten and not lost
        # With nobody left it is a draw, but on a map with medivacs SMAC finds the defeat first.
        defeated = lost and (dead + foes_dead < len(units) or layouts[army].healers != 0)
        battle.paid[army] = _pay(dealt, taken, won, defeated, full_worth, layouts[army], reward)
        battle.won[army], battle.dead[army], battle.terminated = won, dead, beaten or lost
    battle.worth[0], battle.worth[1] = tallies[0][0], tallies[1][0]


def full_worth(units: Array, reward: Reward) -> float:
    return float((units["max_health"] + units["max_shield"]).sum()) + reward.death_value * len(units)


def check_scale(enemies: Array, reward: Reward) -> None:
    if reward.scale and full_worth(enemies, reward) + reward.win <= 0:
        raise UserError(
            "rewards are scaled by what a clean win pays, and with this --reward-win and "
            "--reward-death-value that is 0 or less; add --no-reward-scale"
        )


def _worth_lost(units: Array, reward: Reward) -> Array:
    """The least and the most that a side can lose. Where a death is a penalty, the most is to wound all."""
    points_U = (units["max_health"] + units["max_shield"]).astype(float)
    least_U, most_U = np.minimum(points_U + reward.death_value, 0), points_U + max(reward.death_value, 0)
    return np.array([least_U.sum(), most_U.sum()])


def return_range(allies: Array, enemies: Array, limit: int, reward: Reward) -> tuple[float, float]:
    endings = (0.0, reward.win, reward.defeat)
    range_2 = np.array([min(endings), max(endings)])
    if reward.sparse:
        range_2 = np.array([-1.0, 1.0])
    elif reward.only_positive:
        regain = (
            enemies["health_regen"]
            + SHIELD_REGEN * (enemies["max_shield"] > 0)
            + HEAL_RATE * (enemies["weapon"] == HEAL)
        )
        range_2[1] += full_worth(enemies, reward._replace(death_value=abs(reward.death_value)))
        # Whatever the enemies regain is paid twice: as they regain it, and as they lose it again.
        range_2[1] += 2 * float(regain.sum()) * LOOPS_PER_STEP * limit
    else:
        range_2 += _worth_lost(enemies, reward) + np.sort(
            -reward.negative_scale * _worth_lost(allies, reward)
        )
    scale = reward.scale_rate / (full_worth(enemies, reward) + reward.win) if reward.scale else 1.0
    low, high = sorted((range_2 * scale).tolist())
    return low, high
