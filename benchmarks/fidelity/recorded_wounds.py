"""How well the simulator foresees whom the real game's enemies shoot, and when.

The recordings show neither an enemy's target nor its cooldown, so one step's error is mostly chance. A
particle filter follows both: `K` copies play each battle, and those that dealt the recorded wounds replace
the others.
"""

import numpy as np

from benchmarks.fidelity.recorded_battles import N_AGENTS, Recording
from parl_apps.envs.battle.fitted import Fitted
from parl_apps.envs.contract import Array

_SHOT = 6
_ONE_WRONG, _EACH_FURTHER = 0.01, 0.3
"""The weight of a copy with one shot too many or too few, so that a battle that none foresees goes on."""
_PLACE_ERROR, _ASTRAY = 0.2, 0.03
"""Copies are also preferred if their enemies walked to the recorded places, within this many cells."""


def survivors(weight_EK: Array, rng: np.random.Generator) -> Array:
    """`K` copies for each battle, each drawn as often as its share of the weight says, to within one."""
    n_battles, n_copies = weight_EK.shape
    edge_EK = np.cumsum(weight_EK / weight_EK.sum(1, keepdims=True), 1)
    mark_EK = (np.arange(n_copies) + rng.random((n_battles, 1))) / n_copies
    return (mark_EK[..., None] > edge_EK[:, None, :-1]).sum(2)


def surprise(recording: Recording, fitted: Fitted | None = None, n_copies: int = 48) -> float:
    """Minus the log of the chance that the simulator gives a battle's wounds, on average.

    Cooldowns are partly random, so even the game's own rules would not reach zero.
    """
    env, rng, total = recording.start(fitted, n_copies), np.random.default_rng(0), 0.0
    env.battles.enforce_masks = False
    units_EKU = env.units_EU.reshape(-1, n_copies, 2 * N_AGENTS)
    bytes_EK, battle_E1 = units_EKU.view(np.uint8), np.arange(len(units_EKU))[:, None]
    for step in range(recording.length_E.max()):
        recording.impose(env, step)
        env.step(np.repeat(recording.arrays["actions"][:, step], n_copies, axis=0))
        health_E1U, place_E1U = (
            array[:, step + 1, None] for array in (recording.health_ETU, recording.place_ETU)
        )
        wrong_EK = np.ceil(abs(units_EKU["health"] - health_E1U)[..., :N_AGENTS] / _SHOT).sum(2)
        weight_EK = np.where(wrong_EK, _ONE_WRONG * _EACH_FURTHER ** (wrong_EK - 1), 1)
        total -= np.log(weight_EK.mean(1))[step < recording.length_E].sum()
        off_EKU = abs(units_EKU["x"] + 1j * units_EKU["y"] - place_E1U) * (health_E1U > 0)
        weight_EK *= (_ASTRAY + np.exp(-((off_EKU[..., N_AGENTS:] / _PLACE_ERROR) ** 2))).prod(2)
        bytes_EK[:] = bytes_EK[battle_E1, survivors(weight_EK, rng)]
    return float(total) / len(units_EKU)
