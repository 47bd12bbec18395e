from dataclasses import replace

import numpy as np
import pytest

from parl_apps.api import UserError, nets, paddle
from parl_apps.envs.contract import Entities, EnvSpec
from parl_apps.envs.lookup import make_env
from parl_apps.envs.settings import GameSettings
from parl_apps.nets import threads
from parl_apps.nets.units import UnitEncoder
from parl_apps.tasks.base.contract import opening_step
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_behaviour
from parl_apps.training.train import train

# Two values, 4 enemies of 3, 2 allies of 5, and 2 more, the last of which may mark a healer.
SPEC = EnvSpec("probe", "Probe", 3, (26,), 10, 9, state_size=1, entities=Entities(2, 4, 3, 5, 6))
ENEMIES, ALLIES = np.arange(2, 14).reshape(4, 3), np.arange(14, 24).reshape(2, 5)


def values_of(task, spec, **settings):
    task = find_task(task)
    behaviour = make_behaviour(task, task.settings.parse({"agent": "entity", **settings}), spec)

    def values(obs_NO, last_action=0):
        memory = np.full((1, 3, behaviour.memory_size), 0.1, "f")
        memory[..., -1] = last_action + 1
        return behaviour.scores(
            paddle.to_tensor(obs_NO[None]), opening_step(spec, obs_NO[None]), memory
        ).numpy()[0]

    return values


@pytest.mark.parametrize("task", ["qmix", "ppo"])
def test_permuting_the_enemies_permutes_the_values_and_the_allies_order_does_not_matter(task):
    values, order = values_of(task, SPEC, obs_last_action=True), [2, 0, 3, 1]
    obs = np.random.default_rng(0).standard_normal((3, 26), "f")
    shuffled = obs.copy()
    shuffled[:, ENEMIES], shuffled[:, ALLIES] = obs[:, ENEMIES[order]], obs[:, ALLIES[::-1]]
    before, after = values(obs, last_action=6 + 2), values(shuffled, last_action=6 + 0)
    assert np.ptp(before[:, 6:], axis=1).min() > 1e-2 * np.abs(before).max()
    np.testing.assert_allclose(
        after, before[:, [*range(6), *np.add(6, order)]], atol=1e-5 * np.abs(before).max()
    )


def test_a_healer_values_each_ally_by_that_allys_own_row():
    values = values_of("qmix", replace(SPEC, entities=replace(SPEC.entities, healer_columns=(25,))))
    obs = np.random.default_rng(0).standard_normal((3, 26), "f")
    obs[:, 25] = [0, 1, 0]
    swapped = obs.copy()
    swapped[:, ALLIES] = obs[:, ALLIES[::-1]]
    before, after = values(obs), values(swapped)
    assert abs(before[1, 6] - before[1, 8]) > 1e-3
    np.testing.assert_allclose(after[1, [6, 8]], before[1, [8, 6]], atol=1e-5)
    np.testing.assert_allclose(after[[0, 2]], before[[0, 2]], atol=1e-5)


@pytest.mark.parametrize("name", ["2s3z", "MMM2", "terran_5_vs_5"])
def test_a_battle_says_where_its_units_are(name):
    env = make_env(GameSettings(env=f"battle:{name}"), 8)
    units, step = env.spec.entities, env.reset(np.ones(8, bool), np.arange(8, dtype=np.uint64))
    for _ in range(6):
        step = env.step(np.where(step.mask_ENA[..., 4], 4, step.mask_ENA.argmax(2)))
    in_range = step.obs_ENO[..., units.first_enemy :: units.enemy_size][..., : units.n_enemies]
    healer = step.obs_ENO[..., list(units.healer_columns)].any(2)
    mask = step.mask_ENA[..., units.first_target :][..., : units.n_enemies]
    assert in_range[~healer].any() and not (in_range > mask)[~healer].any()
    medivac = env.units_EU["kind"][:, : env.spec.n_agents] == env.battles.unit_names.index("medivac")
    np.testing.assert_array_equal(healer, medivac & step.obs_ENO.any(2))


def test_a_game_without_units_is_refused():
    with pytest.raises(UserError, match="list of units"):
        train("ppo", env="paddle", agent="entity")


@pytest.mark.parametrize("shape", [(1, 1, 1), (70, 5, 7), (2, 200, 3), (9, 4, 21), (200, 40, 6)], ids=str)
def test_the_kernel_equals_its_plain_form(shape, monkeypatch):
    monkeypatch.setattr(threads, "LEAST_WORK", 2**16)
    rng = np.random.default_rng(0)
    in_sight = rng.random((*shape[:2], 1)) < 0.5
    x = paddle.to_tensor(rng.standard_normal(shape, "f") * in_sight * (rng.random(shape) < 0.5))
    layer, aimed = (
        UnitEncoder(shape[2], 19, scale=0.3, rng=rng),
        paddle.to_tensor(rng.random(shape[:2]) < 0.6),
    )
    query = paddle.to_tensor(rng.standard_normal((shape[0], 19), "f"), stop_gradient=False)

    def results():
        with paddle.no_grad():
            untaped = [layer(x), layer(x, query)]
        loss = layer(x).square().sum() + (layer(x, query).square() * aimed.astype("float32")).sum()
        return [t.numpy() for t in (*untaped, *paddle.grad(loss, [query, *layer.parameters()]))]

    with nets.plain_forms():
        expected = results()
    for ours, plain in zip(results(), expected, strict=True):
        np.testing.assert_allclose(ours, plain, atol=3e-5 * np.abs(plain).max())
