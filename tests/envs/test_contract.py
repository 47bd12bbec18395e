"""Every built-in game and adapter keeps the promises of `envs.contract`."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from parl_apps.envs.contract import Drawable, Restorable, Scripted
from tests.envs.play import at_random, open_game, reset

LIMIT = 8
ABILITIES = {
    "battle:3m": {Restorable, Drawable, Scripted},
    "battle:protoss_5_vs_5": {Restorable, Drawable, Scripted},
    "tennis": {Restorable, Drawable, Scripted},
    "paddle": {Restorable, Drawable, Scripted},
    "gym:CartPole-v1": {Restorable, Drawable},
    "gym:Pendulum-v1": {Restorable, Drawable},
    "gym:Taxi-v4": {Drawable},
    "atari:ALE/Pong-v5": {Restorable, Drawable},
    "pettingzoo:tests.envs.adapters.own_games": set(),
    "python:tests.envs.adapters.own_games:Corridor": {Restorable},
    "python:tests.envs.adapters.own_games:Pair": set(),
    "unity:api4": set(),
    "unity:current": set(),
    "smac:3m": set(),
    "smacv2:protoss_5_vs_5": set(),
}


def row(step, slot):
    """A copy of all that a slot holds, but for its reward."""
    arrays = [step.obs_ENO, step.state_ES, step.mask_ENA, step.terminated_E, step.truncated_E, step.crashed_E]
    measures = list(step.measures.values()) if step.done_E[slot] else []
    return [array[slot].copy() for array in arrays + measures]


def check_layout(spec, step):
    assert step.obs_ENO.shape == (2, spec.n_agents, *spec.obs_shape)
    assert step.obs_ENO.dtype == (np.uint8 if spec.pixels else np.float32)
    assert (step.state_ES.shape, step.state_ES.dtype) == ((2, spec.state_size), np.float32)
    assert (step.mask_ENA.shape, step.mask_ENA.dtype) == ((2, spec.n_agents, spec.n_actions), bool)
    assert (step.reward_EN.shape, step.reward_EN.dtype) == ((2, spec.n_agents), np.float32)
    assert not (step.terminated_E & step.truncated_E).any()
    assert spec.headline in {"mean_return", *step.measures}


def check_slots_are_independent(env):
    """Slot 1 waits unstarted, then plays while slot 0 is finished, and last is left alone by a reset."""
    spec, choose, seed_E = env.spec, at_random(env), np.array([2**64 - 1, 2], np.uint64)
    assert spec.max_steps == LIMIT
    step = env.reset(np.array([True, False]), seed_E)
    for playing, resting in ((0, 1), (1, 0)):
        assert not step.done_E[playing] and step.done_E[resting] and not step.reward_EN.any()
        held, rewards = row(step, resting), []
        while not step.done_E[playing]:
            step = env.step(choose(step))
            check_layout(spec, step)
            np.testing.assert_equal(row(step, resting), held)
            assert not step.reward_EN[resting].any()
            rewards.append(step.reward_EN[playing].copy())
        assert len(rewards) == LIMIT if step.truncated_E[playing] else len(rewards) <= LIMIT
        for values, bounds in ((rewards, spec.reward_range), (np.sum(rewards, 0), spec.return_range)):
            assert bounds is None or bounds[0] - 1e-6 <= np.min(values) <= np.max(values) <= bounds[1] + 1e-6
        held = row(step, playing)
        step = env.reset(np.arange(2) == resting, seed_E)
        np.testing.assert_equal(row(step, playing), held)


def check_the_seed_alone_decides(env):
    def play(seeds, slot):
        step, choose = reset(env, *seeds), at_random(env)
        rows = [row(step, slot)]
        for _ in range(LIMIT):
            # The watched slot gets the same random draws wherever it is.
            own = replace(step, mask_ENA=step.mask_ENA[[slot, 1 - slot]])
            step = env.step(choose(own)[[slot, 1 - slot]])
            rows.append(row(step, slot))
        return rows

    np.testing.assert_equal(play((5, 6), 0), play((7, 5), 1))


def check_restoring_elsewhere(env, other):
    step, choose = reset(env, 3, 4), at_random(env)
    step = env.step(choose(step))
    snapshot, then = env.snapshot(), row(step, 1)
    assert all(array.dtype.kind in "biuf" for array in snapshot.values())
    future = []
    for _ in range(LIMIT):
        action_EN = choose(step)
        step = env.step(action_EN)
        future.append((action_EN, row(step, 1), step.reward_EN.copy()))
    np.testing.assert_equal(row(other.restore(snapshot), 1), then)
    for action_EN, expected, reward_EN in future:
        step = other.step(action_EN)
        np.testing.assert_equal((row(step, 1), step.reward_EN), (expected, reward_EN))


@pytest.mark.parametrize("name", ABILITIES)
def test_the_contract(name, request):
    abilities = ABILITIES[name]
    family, _, argument = name.partition(":")
    if family == "unity":
        name = request.getfixturevalue("unity").write(argument, length=20)
    elif family.startswith("smac"):
        request.getfixturevalue("starcraft")
    elif family in ("atari", "gym"):
        pytest.importorskip("ale_py" if family == "atari" else "pygame")
    paid_apart = {"sides": "team"} if name.endswith(("own_games", "Pair")) else {}
    with closing(open_game(name, 2, drawing=True, max_episode_steps=LIMIT, **paid_apart)) as env:
        assert env.spec.name == name
        assert {
            ability for ability in (Restorable, Drawable, Scripted) if isinstance(env, ability)
        } == abilities
        check_slots_are_independent(env)
        if not env.spec.external:
            check_the_seed_alone_decides(env)
        if Restorable in abilities:
            check_restoring_elsewhere(env, open_game(name, 2, max_episode_steps=LIMIT))
        if Drawable in abilities:
            picture = env.draw(1)
            assert picture.dtype == np.uint8 and picture.shape[2:] == (3,) and picture.std() > 0
    env.close()
