import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test, parallel_seed_test

from parl_apps.errors import UserError
from parl_apps.wrappers.standard import GymnasiumEnv, PettingZooEnv
from parl_apps.wrappers.starcraft2_env import StarCraft2Env

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_the_paddle_game_passes_gymnasium_s_checks():
    check_env(GymnasiumEnv("paddle", render_mode="rgb_array"))


@pytest.mark.parametrize("name", ["tennis", "paddle", "battle:3m", "battle:protoss_5_vs_5"])
def test_built_in_games_pass_pettingzoo_s_checks(name):
    parallel_api_test(PettingZooEnv(name), num_cycles=250)
    parallel_seed_test(lambda: PettingZooEnv(name))


@pytest.mark.parametrize("name", ["tennis", "battle:3m", "battle:MMM2"])
def test_an_episode_of_unmasked_play_stays_within_the_spaces(name):
    env = PettingZooEnv(name, render_mode="rgb_array")
    env.reset(seed=0)
    for index, agent in enumerate(env.agents):
        env.action_space(agent).seed(index)
    while env.agents:
        obs, _, _, _, infos = env.step({agent: env.action_space(agent).sample() for agent in env.agents})
        assert all(obs[agent] in env.observation_space(agent) for agent in obs)
        assert env.state() in env.state_space
    assert {"mean_score", "win_rate"} & infos["agent_0"].keys()
    assert env.render().shape[2] == 3


def test_options_endings_and_misuse():
    env = GymnasiumEnv(fixed_start=True, max_episode_steps=2)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(1)
    first, _ = env.reset()
    with pytest.raises(ValueError, match="Discrete"):
        env.step(3)
    assert env.step(1)[1:] == (0, False, False, {})
    assert env.step(1)[1:] == (0, False, True, {"hit_rate": 0, "mean_hits": 0})
    np.testing.assert_array_equal(first, [0, 0, 1, 3, -3])
    with pytest.raises(UserError, match="PettingZooEnv"):
        GymnasiumEnv("tennis")
    with pytest.raises(UserError, match="not a built-in game"):
        PettingZooEnv("gym:CartPole-v1")


def test_a_team_s_missing_action_and_a_step_after_the_end_are_named():
    env = PettingZooEnv("battle:3m", max_episode_steps=1)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="agent_1 has no action"):
        env.step({"agent_0": 1})
    env.step(dict.fromkeys(env.agents, 1))
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(dict.fromkeys(env.agents, 1))


def _smac_step(env, t):
    actions = [np.flatnonzero(mask)[-1] if any(mask[6:]) else 4 * mask[4] for mask in env.get_avail_actions()]
    reward, over, info = env.step(actions)
    return over, (reward, info, env.get_obs(), env.agents[0].pos.x, env.death_tracker_enemy)


def _team_step(env, t):
    space = env.action_space("agent_0")
    answer = env.step(dict.fromkeys(env.agents, np.full(2, 0.5) if space.shape else 4 + 2 * (t > 4)))
    return not env.agents, (answer, env.state())


def _lone_step(env, t):
    answer = env.step(t % 3)
    return answer[2] or answer[3], answer


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize(
    ("build", "step"),
    [
        (lambda: StarCraft2Env("3m"), _smac_step),
        (lambda: StarCraft2Env("terran_5_vs_5", heuristic_ai=True), _smac_step),
        (lambda: PettingZooEnv("battle:3m"), _team_step),
        (lambda: PettingZooEnv("tennis"), _team_step),
        (lambda: GymnasiumEnv("paddle", max_episode_steps=20), _lone_step),
    ],
)
def test_a_copy_made_in_mid_play_goes_on_as_the_original_does(build, step, clone):
    def finish_and_play_another(env):
        seen = []
        for _ in range(2):
            for t in range(1001):
                over, answer = step(env, t)
                seen.append(answer)
                if over:
                    break
            env.reset()
        return seen

    original = build()
    original.reset()
    step(original, 0)
    twin = clone(original)
    np.testing.assert_equal(finish_and_play_another(twin), finish_and_play_another(original))
