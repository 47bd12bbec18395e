"""Games written for other libraries play as they do there."""

import os
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from parl_apps import api
from parl_apps.cli.scores import score_table
from parl_apps.config.presets import resolve
from parl_apps.envs.adapters import constructor, slots
from parl_apps.envs.adapters.actions import Actions
from parl_apps.envs.adapters.observations import reader_for
from parl_apps.envs.lookup import make_env
from parl_apps.envs.settings import GameSettings
from parl_apps.tasks.base.lookup import find_task
from tests.envs.adapters.conventional_games import SEEN, Drawn, Duo, OneStep, Squad
from tests.envs.adapters.own_games import Corridor
from tests.envs.play import open_game, reset

GAMES = "python:tests.envs.adapters.conventional_games"


def open_object(code):
    return make_env(GameSettings.parse({"env": code}), 1)


def test_taxi_s_mask_is_obeyed():
    """Without it, the fines for wrong pick-ups bring random play to about -790."""
    assert api.evaluate("random", env="gym:Taxi-v4", episodes=10)["mean_return"] >= -200


def test_masks_and_state_come_from_epymarl_s_methods_even_through_a_wrapper():
    step = reset(open_object(lambda: gymnasium.Wrapper(Squad())), 0)
    assert step.mask_ENA[0].tolist() == [[1, 0, 0], [0, 1, 1]] and step.state_ES.tolist() == [[0, 1, 2, 3, 4]]


def test_a_mask_holds_for_one_step_and_is_saved_with_the_game():
    class MaskedStart(Corridor):
        def reset(self, seed=None, options=None):
            return super().reset(seed)[0], {"action_mask": [0, 1]}

    env, other = open_object(MaskedStart), open_object(MaskedStart)
    reset(env, 0)
    assert other.restore(env.snapshot()).mask_ENA.tolist() == [[[0, 1]]]
    assert other.step(np.array([[1]])).mask_ENA.all()


@pytest.mark.parametrize("mask", [([0, 1], [1, 0, 1]), [0, 1, 1, 0, 1], [0, 0, 0, 1, 0, 1]])
def test_several_choices_are_masked_by_part_end_to_end_or_by_combination(mask):
    actions = Actions("levers", spaces.MultiDiscrete([2, 3], start=[10, 20]))
    assert [actions.native(each).tolist() for each in np.flatnonzero(actions.mask(mask))] == [
        [11, 20],
        [11, 22],
    ]


def test_beside_a_continuous_part_a_choice_is_an_interval_of_equal_bins():
    actions = Actions("turret", spaces.Dict(aim=spaces.Box(0, 5), weapon=spaces.Discrete(4)))
    assert actions.bounds == ((0, -1), (5, 1))
    weapons = [actions.native(np.array([2.0, x]))["weapon"] for x in (-1, -0.51, -0.49, 0.01, 0.51, 1)]
    assert weapons == [0, 0, 1, 2, 3, 3]


def test_free_text_is_told_apart():
    read = reader_for("grid", spaces.Space(dtype=str)).read
    assert read("Go to the red door.").tolist() == read("go to the red door").tolist()
    assert read("go to the red door").tolist() != read("go to the blue door").tolist()


def test_numbers_in_the_last_info_are_reported_with_the_scores():
    class Levels(OneStep):
        level = 0

        def step(self, action):
            self.level += 1
            won = {"success": True, "time to goal": self.level} if self.level % 4 == 0 else {}
            return SEEN, 0, True, False, {"seed": 5, "name": "x", "ratio": np.nan, "pulse_rate": 70, **won}

    result = api.evaluate("random", env=Levels, episodes=8)
    assert (result["success"], result["time_to_goal"], result["time_to_goal_episodes"]) == (0.25, 6, 2)
    assert (result["seed"], result["seed_info"], result["pulse_rate_ci95"]) == (0, 5, [70, 70])
    assert not {"name", "ratio"} & result.keys()
    assert "in the 2 that gave it" in score_table(result) and "70.00 " in score_table(result)


def test_a_game_that_seeds_itself_is_scored_as_in_a_plain_loop():
    class Coin(OneStep):
        def __init__(self):
            self.rng = np.random.default_rng(2)

        def step(self, action):
            return SEEN, float(self.rng.random() < 0.9), True, False, {}

    assert (
        api.evaluate("random", env=Coin)["mean_return"] == (np.random.default_rng(2).random(100) < 0.9).mean()
    )


@pytest.mark.parametrize("arguments", ["shape=(3,1)", {"shape": (3, 1)}])
def test_a_tuple_reaches_the_game_as_a_tuple(arguments):
    given = []
    api.evaluate("random", env=lambda shape: given.append(shape) or OneStep(), env_args=arguments, episodes=1)
    assert set(given) == {(3, 1)}


def test_a_game_that_takes_only_32_bit_seeds_plays():
    class OldGenerator(OneStep):
        def reset(self, seed=None, options=None):
            return np.random.RandomState(seed).rand(3), {}

    assert reset(open_object(OldGenerator), 2**62).obs_ENO.any()


def test_a_game_is_not_changed_by_being_scored_or_drawn(tmp_path):
    before = dict(os.environ)

    class Watchful(Drawn):
        def step(self, action):
            assert not [name for name in os.environ.keys() - before.keys() if name.startswith("SDL_VIDEO")]
            return super().step(action)

    assert api.evaluate("random", env=Watchful, episodes=1)["mean_return"] == 0
    assert api.replay("random", env=Watchful, output=tmp_path / "it.gif").exists()


class Long(OneStep):
    """States no limit, and pays 1 when it ends."""

    def __init__(self, length=1200):
        self.length = length

    def reset(self, seed=None, options=None):
        self.steps = 0
        return SEEN, {}

    def step(self, action):
        self.steps += 1
        return SEEN, float(self.steps == self.length), self.steps == self.length, False, {}


def test_an_episode_is_played_to_its_end_or_the_command_stops(monkeypatch):
    whole = api.evaluate("random", env=Long, episodes=1)
    assert (whole["mean_length"], whole["mean_return"]) == (1200, 1)
    limited = api.evaluate("random", env=lambda: gymnasium.wrappers.TimeLimit(Long(), 1100), episodes=1)
    assert limited["mean_length"] == 1100
    monkeypatch.setattr(slots, "LONGEST_EPISODE", 1150)
    with pytest.raises(api.UserError, match=r"not ended after 1,150 steps.*--max-episode-steps"):
        api.evaluate("random", env=Long, episodes=1)
    assert api.evaluate("random", env=Long, episodes=1, max_episode_steps=1160)["mean_length"] == 1160


def test_a_stored_run_whose_episodes_were_cut_resumes_with_that_limit(monkeypatch, tmp_path):
    run = shutil.copytree(Path(__file__).parent / "format-1-squad", tmp_path / "run")
    monkeypatch.setattr(constructor, "DEFAULT_MAX_STEPS", 1)  # as long as its episodes were
    monkeypatch.setattr(slots, "LONGEST_EPISODE", 2)
    monkeypatch.setattr(f"{Duo.__module__}.Squad.step", lambda *_: ((SEEN, SEEN), 0, False, False, {}))
    assert api.resume(run, steps=40, trust_code=True)["final"]["mean_length"] == 1


def test_qmix_asks_before_it_would_cut_an_episode(monkeypatch, tmp_path):
    monkeypatch.setattr(constructor, "DEFAULT_MAX_STEPS", 3)
    with pytest.raises(api.UserError, match=r"ran past 3 steps.*--max-episode-steps"):
        api.train("qmix", env=f"{GAMES}:Duo", actors=0, test_episodes=1, output=tmp_path)


class Hands(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Tuple([gymnasium.spaces.Discrete(2)] * 2)

    def __init__(self, reward=1, **attributes):
        vars(self).update(attributes, reward=reward)

    def reset(self, seed=None, options=None):
        return (0, 1), {}

    def step(self, action):
        return (0, 1), self.reward, True, False, {}


@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        ({}, (1, 4)),
        ({"env_args": {"reward": [1]}}, (1, 4)),
        ({"env_args": {"n_agents": 1}}, (1, 4)),
        ({"env_args": {"n_agents": 2}}, (2, 2)),
        ({"env_args": {"reward": [1, 1]}}, (2, 2)),
        ({"sides": "team"}, (2, 2)),
        ({"facts": {"input_layout": 1}}, (2, 2)),
    ],
    ids=str,
)
def test_tuple_spaces_alone_make_no_team(settings, sizes):
    spec = open_game(Hands, **settings).spec
    assert (spec.n_agents, spec.n_actions) == sizes


def test_a_team_that_shows_nothing_once_it_is_over_keeps_its_last_observation():
    class Curtain(Duo):
        def step(self, actions):
            obs, *rest = super().step(actions)
            return {agent: obs[agent] for agent in self.agents}, *rest

    assert api.evaluate("random", env=Curtain, episodes=1)["mean_return"] == 5


@pytest.mark.parametrize(
    ("task", "game", "like"),
    [
        ("qmix", "Duo", "pettingzoo:any"),
        ("ddpg", "Duo", "pettingzoo:any"),
        ("ddpg", "OneStep", "gym:MountainCarContinuous-v0"),
        ("dqn", "OneStep", "gym:Acrobot-v1"),
    ],
)
def test_a_python_game_gets_the_preset_of_its_kind(task, game, like):
    ours, theirs = (resolve(find_task(task), {"env": env}) for env in (f"{GAMES}:{game}", like))
    assert ours.model_dump(exclude={"env"}) == theirs.model_dump(exclude={"env"})


def test_a_run_of_format_1_keeps_the_joined_observations_as_its_state(tmp_path):
    run = shutil.copytree(Path(__file__).parent / "format-1-squad", tmp_path / "run")
    assert open_game(f"{GAMES}:Squad").spec.state_size == 5
    assert api.evaluate(run, episodes=2, trust_code=True)["battle_won"] == 1
    assert api.resume(run, steps=40)["env_steps"] >= 40
