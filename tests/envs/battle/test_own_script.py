"""A user's script: its orders, its state in snapshots, and its mistakes."""

import itertools
import math

import numpy as np
import pytest

from parl_apps import user_code
from parl_apps.envs.battle.env import BattleEnv
from parl_apps.envs.battle.opponents.own_script import OwnScript
from parl_apps.envs.battle.orders import ATTACK, HOLD, MOVE
from parl_apps.errors import RunError, UserError
from parl_apps.training.resume import resume
from parl_apps.training.train import train
from tests.short_runs import SHORT, what_was_learned


def script_of(code):
    return OwnScript("python:" + user_code.name_for(code))


def started(code, n_envs=1, map_name="3m"):
    env = BattleEnv(map_name, n_envs, opponents=[script_of(code)])
    env.reset(np.ones(n_envs, bool), np.arange(n_envs))
    return env


def idle_step(env):
    return env.step(env.battles.steps[0].mask_ENA.argmax(2))


class Wanderer:
    def __init__(self):
        self.places, self.steps = {}, 0

    def command(self, battle):
        assert self.steps == battle.step
        self.steps += 1
        for unit in battle.units:
            unit.move(*self.places.setdefault(unit.id, (25, battle.rng.uniform(8, 24))))


def test_attributes_are_each_battles_own_and_a_snapshot_holds_them():
    first, second = started(Wanderer, 2), started(Wanderer, 2)
    for _ in range(3):
        idle_step(first)
    first.reset(np.array([False, True]), np.array([0, 7]))
    second.restore(first.snapshot())
    for _ in range(3):
        assert (idle_step(first).state_ES == idle_step(second).state_ES).all()
    assert (first.units_EU["goal_y"][0, 3:] != first.units_EU["goal_y"][1, 3:]).all()


def test_a_run_against_a_script_resumes_bit_for_bit(tmp_path):
    flags = SHORT["qmix"] | {"opponent": Wanderer, "max_episode_steps": 25, "lr_anneal_steps": 200}
    flags |= {"envs_per_actor": 2, "test_episodes": 1, "final_episodes": 1}
    train("qmix", output=tmp_path / "whole", **flags | {"steps": 200})
    train("qmix", output=tmp_path / "half", **flags | {"steps": 80})
    resume(tmp_path / "half", steps=200)
    assert what_was_learned(tmp_path / "half") == what_was_learned(tmp_path / "whole")


class OneOfEach:
    def command(self, battle):
        assert min(unit.x for unit in battle.units) > 20 > max(foe.x for foe in battle.foes)
        assert (battle.foes[0].kind, battle.foes[0].speed, battle.foes[0].health) == ("marine", 2.25, 45)
        battle.units[0].attack(battle.foes[2])
        battle.units[1].move(25, 10)
        battle.units[2].hold()


@pytest.mark.parametrize(("army", "target", "x"), [(1, 2, 25), (0, 5, 7)])
def test_either_army_of_an_even_map_sees_itself_on_the_enemies_side(army, target, x):
    battles, script = started(OneOfEach).battles, script_of(OneOfEach)
    script.command(battles, army, np.ones(1, bool), np.zeros((1, 3, script.memory_size), np.float32))
    orders = battles.order_EU[0, battles.armies[army]]
    assert orders["kind"].tolist() == [ATTACK, MOVE, HOLD]
    assert (orders["target"][0], orders["x"][1], orders["y"][1]) == (target, x, 10)


def one(units, kind):
    return next(unit for unit in units if unit.kind == kind)


COUNTER = itertools.count()
MISTAKES = {
    "marauder .* the order to attack medivac": lambda self, battle: one(battle.units, "marauder").attack(
        one(battle.foes, "medivac")
    ),
    "the order to attack 3": lambda self, battle: battle.units[0].attack(3),
    "the order to heal": lambda self, battle: one(battle.units, "medivac").heal(one(battle.units, "marine")),
    "which is a foe": lambda self, battle: battle.foes[0].hold(),
    "two finite numbers": lambda self, battle: battle.units[0].move(math.nan, 3),
    r"\[\] as an answer": lambda self, battle: [],
    r"ZeroDivisionError.*test_own_script.py line": lambda self, battle: 1 / 0,
    "keep its id": lambda self, battle: setattr(self, "target", battle.foes[0]),
    "holds a ndarray": lambda self, battle: setattr(self, "plan", [np.zeros(2)]),
    "over the limit": lambda self, battle: setattr(self, "log", "x" * 6000),
    "battle.rng": lambda self, battle: battle.units[0].move(next(COUNTER), 3),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_with_its_script_and_step(message):
    env = started(type("Careless", (), {"command": MISTAKES[message]}), map_name="MMM")
    with pytest.raises(RunError, match=f"at step 1 of a battle, python:.*:Careless .*{message}"):
        idle_step(env)


@pytest.mark.parametrize(
    "members", [{"command": lambda self: None}, {"__init__": lambda self, spec: None, "command": print}]
)
def test_a_class_of_the_wrong_form_is_refused_at_once(members):
    with pytest.raises(UserError, match=r"built without arguments, and has command\(battle\)"):
        script_of(type("Misshapen", (), members))
