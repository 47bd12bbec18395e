"""Both armies as rivals: the game, a run on it, and each of its armies as an ordinary team."""

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

from parl_apps import api
from parl_apps.errors import UserError
from parl_apps.policies.load import open_policy
from parl_apps.policies.opponents import open_game
from parl_apps.rollout.episodes import RandomPolicy, each_episode, play_episodes
from parl_apps.runtime.backend import paddle
from parl_apps.training.plan import Plan
from parl_apps.training.resume import resume
from parl_apps.training.train import train
from tests.policies.test_opponents import _map, game_against
from tests.report.made_up_runs import grouped
from tests.short_runs import SHORT, what_was_learned

FLAGS = SHORT["ppo"] | {"env": "battle:MMM2", "opponent": "rival", "max_episode_steps": 25}
FLAGS |= {"steps": 160, "test_steps": 80, "test_episodes": 1, "final_episodes": 2}
FLAGS |= {"recurrent": True, "obs_last_action": True, "normalize_obs": True}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rivals") / "run"
    train("ppo", output=folder, **FLAGS)
    return folder


def fought(env, policy, n_envs=3):
    """Each episode, with every unit's place and health at every step."""

    def units(step, slot, action_N):
        return env.battles.units_EU[slot][["x", "y", "health"]].tolist()

    return list(each_episode(env, policy, range(3), np.random.default_rng(0), n_envs=n_envs, keep=units))


@pytest.mark.parametrize("name", ["3m", "5m_vs_6m", "MMM2", "terran_5_vs_5"])
def test_each_army_is_paid_by_smac_s_rule_from_its_own_side(name):
    game = game_against("rival", f"battle:{name}")
    game = game.model_copy(update={"reward_only_positive": False, "reward_negative_scale": 0.25})
    env = open_game(game, 3)
    episodes = play_episodes(env, env.heuristic(), range(3), np.random.default_rng(0), n_envs=3)
    for episode, units in zip(episodes, env.battles.units_EU, strict=True):
        armies = [units[army] for army in env.battles.armies]
        full_2 = np.array([(army["max_health"] + army["max_shield"] + 10).sum() for army in armies])
        lost_2 = full_2 - [np.where(army["health"] > 0, army["health"] + 10, 0).sum() for army in armies]
        won_2 = np.array([episode.measures[f"{side}_win_rate"] for side in ("blue", "red")])
        expected_2 = 20 * (lost_2[::-1] - 0.25 * lost_2 + 200 * won_2) / (full_2[::-1] + 200)
        assert won_2.sum() <= 1 and lost_2.all()
        assert [episode.measures["blue_return"], episode.measures["red_return"]] == pytest.approx(
            expected_2, 1e-4
        )
        assert episode.return_N == pytest.approx(np.repeat(expected_2, list(map(len, armies))), 1e-4)


@pytest.mark.parametrize("name", ["5m_vs_6m", "2c_vs_64zg"])
def test_pettingzoo_gives_each_army_its_own_spaces_and_the_batch_pads_them(name):
    single, env = (
        api.PettingZooEnv(f"battle:{name}", opponent="rival"),
        open_game(game_against("rival", f"battle:{name}"), 1),
    )
    seen, rng = single.reset(seed=0)[0], np.random.default_rng(0)
    step = env.reset([True], np.random.default_rng(0).integers(2**64, size=1, dtype=np.uint64))
    assert single.action_space("blue_0").n == 6 + len(single.sides["red"])
    assert single.action_space("red_0").n == 6 + len(single.sides["blue"])
    for _ in range(12):
        for n, agent in enumerate(single.agents):
            assert seen[agent] in single.observation_space(agent)
            for own, padded in zip(
                seen[agent].values(), (step.obs_ENO[0, n], step.mask_ENA[0, n]), strict=True
            ):
                np.testing.assert_equal(padded, np.pad(own, (0, len(padded) - len(own))))
        np.testing.assert_equal(single.state(), step.state_ES[0])
        action_EN = RandomPolicy(env.spec).act(step, None, rng)[0]
        seen, step = single.step(dict(zip(single.agents, action_EN[0], strict=True)))[0], env.step(action_EN)


def test_the_viewer_names_what_each_army_s_actions_do_on_the_map():
    env = open_game(game_against("rival", "battle:5m_vs_6m"), 1)
    env.reset([True], [0])
    stage, x_U = env.stage(0), env.poses(0)[:, 0]
    step = env.step([[actions.index("move east") for actions in stage.actions_N]])
    assert (env.poses(0)[:, 0] > x_U).all()
    policy, memory_ENM, n_shots = env.heuristic(), np.zeros((1, 11, 1), np.float32), np.zeros(2)
    while not step.done_E[0]:
        action_EN, memory_ENM = policy.act(step, memory_ENM, None)
        step = env.step(action_EN)
        for agent, target in enumerate(env.poses(0)[:, -1]):
            n_shots[int(agent > 4)] += target == stage.actions_N[agent][action_EN[0, agent]]
            assert target in (-1, stage.actions_N[agent][action_EN[0, agent]])
    assert n_shots.all()


@pytest.mark.filterwarnings("error::UserWarning")
def test_rivals_pass_pettingzoo_s_checks():
    parallel_api_test(api.PettingZooEnv("battle:2m_vs_1z", opponent="rival"), num_cycles=160)


def test_a_run_of_rivals_resumes_bit_for_bit_and_is_never_called_solved(run, tmp_path):
    train("ppo", output=tmp_path, **FLAGS | {"steps": 60})
    summary = resume(tmp_path, steps=160)
    assert what_was_learned(tmp_path) == what_was_learned(run)
    assert api.evaluate(run, episodes=2) == summary["final"] and "red_win_rate" in summary["final"]
    thresholds = [
        Plan.new("ppo", run, flags).settings.success_threshold for flags in ({}, {"opponent": "stock"})
    ]
    assert thresholds == [None, 0.9]


def test_its_armies_play_apart_as_they_did_together(run):
    both, blue = open_policy(run, {}), open_policy(run, {"opponent": run})
    together = fought(open_game(both.game, 3), both.build())
    apart = fought(open_game(blue.game, 2), blue.build(), 2)
    assert [episode.kept for episode in apart] == [episode.kept for episode in together]
    assert together[0].kept[0] != together[0].kept[-1] and blue.spec.n_agents == 10


def test_on_the_map_turned_round_each_army_keeps_its_network(tmp_path):
    flags = FLAGS | {"env": "battle:5m_vs_6m", "steps": 20, "max_episode_steps": 3}
    train("ppo", output=tmp_path / "run", **flags)
    both = open_policy(tmp_path / "run", {})
    red = open_policy(
        tmp_path / "run", {"env": _map(tmp_path, (6, "marine"), (5, "marine")), "opponent": "stock"}
    )
    env = open_game(both.game, 2)
    step, own = env.reset([True] * 2, [0, 1]), env.battles.steps[1]

    def scores(recipe, step):
        behaviour = recipe.behaviour()
        memory_ENM = np.zeros((2, recipe.spec.n_agents, behaviour.memory_size), np.float32)
        return behaviour.scores(paddle.to_tensor(step.obs_ENO), step, memory_ENM).numpy()

    np.testing.assert_allclose(scores(red, own), scores(both, step)[:, 5:, :11], atol=1e-6)
    in_place = _map(tmp_path, (6, "marine"), (5, "marine"), allies_x=23)
    with pytest.raises(UserError, match="its red army was trained with its foes to the east"):
        open_policy(tmp_path / "run", {"env": in_place, "opponent": "stock"})


def test_in_an_open_game_of_one_army_blue_plays(run):
    game = api.VectorEnv(open_policy(run, {}).game.env, 2)
    obs_ENO, info = game.reset(seed=0)
    assert api.load_policy(run, env=game).act(obs_ENO, info["action_mask"]).shape == game.action_space.shape


def test_a_report_scores_each_side(run):
    assert {game.side: game.measure for game in grouped(run)[0]} == {
        "blue": "blue_win_rate",
        "red": "red_win_rate",
    }


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda run: Plan.new("qmix", None, {"opponent": "rival"}), "`ppo --env battle:3m --opponent rival`"),
        (lambda run: Plan.new("ppo", None, {"opponent": "rival stock"}), "goes with no other name"),
        (lambda run: Plan.new("ppo", None, {"opponent": "rival", "agent": "entity"}), "--agent flat"),
        (
            lambda run: Plan.new("ppo", None, {"init_from": str(run), "opponent": "stock"}),
            "add --opponent rival",
        ),
        (lambda run: api.evaluate("zoo:3m", opponent="rival"), "give --opponent zoo:3m"),
        (lambda run: api.evaluate("zoo:MMM", opponent=run), "its red army was trained to play 3 marauders"),
        (lambda run: api.evaluate(run, env="battle:MMM", opponent="stock"), "its blue army was trained"),
        (lambda run: api.StarCraft2Env("3m", opponent="rival"), "PettingZooEnv takes"),
        (lambda run: api.VectorEnv("battle:3m", 2, opponent="rival"), "PettingZooEnv takes"),
        (lambda run: api.PettingZooEnv("battle:5m_vs_6m", opponent="rival", reward_win=-300), "0 or less"),
    ],
)
def test_what_cannot_play_rivals_says_so(run, attempt, words):
    with pytest.raises(UserError, match=words):
        attempt(run)
