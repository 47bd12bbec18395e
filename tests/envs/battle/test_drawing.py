import numpy as np
import pytest

from parl_apps.envs.battle.drawing import Camera
from parl_apps.envs.battle.env import BattleEnv
from parl_apps.rollout.episodes import RandomPolicy, play_episodes


@pytest.mark.parametrize("scripted", [True, False])
def test_the_camera_keeps_every_unit_in_sight_and_closes_in_on_a_fight(scripted):
    env, camera, widths = BattleEnv("2s3z", 1), Camera(), []

    def look(step):
        units = env.units_EU[0]
        frame, alive = camera.frame(units, 0, len(widths)), units[units["health"] > 0]
        assert abs(alive["x"] - frame.x).max() < frame.width / 2
        assert abs(alive["y"] - frame.y).max() < frame.width / 2 * 420 / 672
        widths.append(frame.width)

    policy = env.heuristic() if scripted else RandomPolicy(env.spec)
    play_episodes(env, policy, [0], np.random.default_rng(0), n_envs=1, watch=look)
    if scripted:
        assert np.median(widths) < 0.8 * widths[0] < 20


def test_units_that_swap_places_are_told_apart_by_their_numbers():
    env = BattleEnv("3m", 1)
    env.reset(np.ones(1, bool), np.zeros(1, np.uint64))
    before = env.draw(0)
    np.testing.assert_equal(env.draw(0), before)
    env.units_EU[0, :2] = env.units_EU[0, 1::-1].copy()
    assert (abs(env.draw(0).astype(int) - before) > 200).any()
