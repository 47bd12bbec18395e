import numpy as np
import pytest

from parl_apps import api
from parl_apps.envs.battle.env import BattleEnv
from parl_apps.envs.battle.fitted import ALLOWED, Fitted, bounds
from parl_apps.envs.settings import GameSettings
from parl_apps.envs.simulator import uniform
from parl_apps.errors import UserError
from tools.fit_rules import RANGES, leeway

VARIED = GameSettings(env="battle:2s3z", vary_rules=True)


def played(env, seeds, n_steps=15):
    if seeds:
        env.reset(np.ones(len(seeds), bool), np.array(seeds, np.uint64))
    for _ in range(n_steps):
        mask_ENA = env.battles.steps[0].mask_ENA
        step = env.step((mask_ENA * (np.arange(1, 12) != 6) * np.arange(1, 12)).argmax(2))
    return step.state_ES.copy()


def constants_of(seed):
    low_C, high_C = np.array(bounds(Fitted(), varied=True))
    share_C = [uniform(np.uint64(seed), -2 - at) for at in range(len(low_C))]
    return Fitted(*(low_C + share_C * (high_C - low_C)).tolist())


def test_each_battle_is_played_by_its_own_seeds_constants():
    state_ES = played(BattleEnv("2s3z", 3, game=VARIED), [5, 6, 7])
    for state_S, seed in zip(state_ES, (5, 6, 7), strict=True):
        alone_S = played(BattleEnv("2s3z", 1, fitted=constants_of(seed)), [seed])[0]
        np.testing.assert_allclose(state_S, alone_S, atol=1e-4)
        assert abs(state_S - played(BattleEnv("2s3z", 1), [seed])[0]).max() > 1e-2


def test_a_snapshot_goes_on_under_the_same_constants():
    first, second = (BattleEnv("2s3z", 2, game=VARIED) for _ in range(2))
    played(first, [1, 2], 5)
    second.restore(first.snapshot())
    np.testing.assert_array_equal(played(first, None), played(second, None))


def test_every_range_holds_its_fitted_constant():
    assert ALLOWED.keys() == RANGES.keys()
    assert all(low <= getattr(Fitted(), name) <= high and low < high for name, (low, high) in ALLOWED.items())


def test_a_constant_may_stray_by_the_root_of_three_standard_errors():
    rng = np.random.default_rng(0)
    change_TC = rng.standard_normal((400, 2))
    miss_TM = change_TC @ [[3, 4, 0], [0, 0, 1]] + 0.2 * rng.standard_normal((400, 3))
    np.testing.assert_allclose(leeway(change_TC, miss_TM), np.sqrt(3) / [5, 1], rtol=0.05)


def test_a_score_says_that_the_constants_were_varied_and_other_games_refuse():
    assert "with varied constants" in api.evaluate("zoo:3m", vary_rules=True, episodes=2)["game"]
    with pytest.raises(UserError, match="--vary-rules"):
        api.evaluate("random", env="tennis", vary_rules=True)
