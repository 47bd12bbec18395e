import pytest

from parl_apps.errors import UserError
from parl_apps.report.games import suites
from parl_apps.report.groups import group_runs
from parl_apps.report.marl_eval import marl_eval_json
from parl_apps.report.published import method_label
from parl_apps.report.records import find_runs
from parl_apps.training.plan import Plan
from tests.report.made_up_runs import grouped, write_run, write_seeds


def test_runs_are_grouped_by_game_and_algorithm(tmp_path):
    for mixer in ("none", "qmix", "vdn"):
        write_seeds(tmp_path / mixer, [0.1, 0.2], mixer=mixer)
    write_run(tmp_path / "ddpg", 1, task="ddpg")
    write_run(tmp_path / "td3", 1, task="ddpg", td3=True)
    write_run(tmp_path / "dqn", 1, task="dqn")
    write_run(tmp_path / "short", 1, task="dqn", max_episode_steps=5)
    games, warnings = grouped(tmp_path)
    assert {game.name: {name: len(runs) for name, runs in game.counted.items()} for game in games} == {
        "battle:3m": {"QMIX (tuned)": 2, "VDN (tuned)": 2, "IQL (tuned)": 2},
        "paddle": {"DQN": 1},
        "paddle, max_episode_steps=5": {"DQN": 1},
        "tennis": {"DDPG": 1, "TD3": 1},
    }
    assert warnings == ""


def test_a_run_reached_twice_counts_once(tmp_path):
    write_seeds(tmp_path / "all", [0.1, 0.2])
    (tmp_path / "all" / "loop").symlink_to(tmp_path)
    (game,), warnings = grouped(tmp_path, tmp_path / "all" / "seed-0")
    assert (game.scores("QMIX (tuned)").tolist(), warnings) == ([0.1, 0.2], "")


def test_runs_that_differ_are_kept_apart_whatever_they_are_called(tmp_path):
    write_run(tmp_path / "a", 1, task="dqn", lr=0.001, actors=0)
    write_run(tmp_path / "b", 3, task="dqn", lr=0.001, actors=1, device="cpu", seed=1)
    write_run(tmp_path / "c", 8, task="dqn", lr="5e-4")

    def scores(by=(), labels=(), **options):
        (game,) = group_runs(find_runs([tmp_path], print, labels), by, print, **options)
        return {name: game.scores(name).tolist() for name in game.counted}

    assert scores() == scores(by=["LR"]) == {"DQN lr=0.001": [1, 3], "DQN lr=0.0005": [8]}
    assert list(scores(labels=["A"])) == list(scores(rename={"DQN": "A"})) == ["A lr=0.001", "A lr=0.0005"]
    assert scores(rename={"DQN lr=0.001": "A", "DQN lr=0.0005": "A"}) == scores(labels=["A"])
    assert scores(pool=["lr"]) == {"DQN": [1, 8, 3]}
    assert "differ in more than their seed (lr: 0.001, 0.0005)" in grouped(tmp_path)[1]
    with pytest.raises(UserError, match="did you mean 'gamma'"):
        grouped(tmp_path, by=["gama"])


def test_a_team_is_the_same_named_or_not(tmp_path):
    for seed, sides in enumerate(([], ["team"])):
        write_run(tmp_path / str(seed), 1, env="python:my:Game", sides=sides, seed=seed)
    assert [list(game.counted) for game in grouped(tmp_path)[0]] == [["QMIX (tuned)"]]


def test_edited_code_and_a_stretched_schedule_set_runs_apart(tmp_path):
    for seed, facts in enumerate(
        [
            {"code": {"env": ["a"]}},
            {"code": {"env": ["a"]}, "stretches": [1000]},
            {"code": {"env": ["a"]}, "stretches": [1007]},  # in the same round
            {"code": {"env": ["b"], "model": ["c"]}},
            {"code": {"env": ["b"], "model": ["c", "d"]}},
        ]
    ):
        write_run(tmp_path / str(seed), 1, task="dqn", env="python:my:Game", facts=facts, seed=seed)
    assert {game.name: list(game.counted) for game in grouped(tmp_path)[0]} == {
        "python:my:Game, code a": ["DQN stretches=[]", "DQN stretches=[1000]"],
        "python:my:Game, code b": ["DQN model_code=c", "DQN model_code=c+d"],
    }
    for version, mixer in ((1, "qmix"), (2, "vdn")):
        write_run(tmp_path / "rules" / mixer, 1, mixer=mixer, facts={"battle_rules": [version]})
    games, _ = grouped(tmp_path / "rules")
    assert [game.name for game in games] == ["battle:3m, rules [1]", "battle:3m, rules [2]"]


@pytest.mark.parametrize(
    ("task", "config", "flags", "label"),
    [
        ("ppo", None, {}, "MAPPO (tuned)"),
        ("ppo", "ppo-mappo", {}, "MAPPO (published settings)"),
        ("ppo", "ppo-mappo", {"env": "battle:5m_vs_6m", "epochs": 10}, "MAPPO (published settings)"),
        ("ppo", "ppo-mappo", {"epochs": 1}, "MAPPO (tuned)"),
        ("qmix", "qmix-pymarl", {"mixer": "vdn", "steps": 9, "actors": 0}, "VDN (PyMARL settings)"),
        ("qmix", "qmix-pymarl", {"standardise_rewards": True}, "QMIX (tuned)"),
        ("qmix", "qmix-pymarl2", {"env": "battle:MMM2", "mixer": "qplex"}, "QPLEX (PyMARL2 settings)"),
        ("qmix", "qmix-qplex", {}, "QPLEX (published settings)"),
    ],
)
def test_a_label_tells_published_settings_from_tuned_ones(task, config, flags, label):
    settings = Plan.new(task, config, flags).settings
    assert method_label(task, settings.model_dump(mode="json")) == label


def test_unequal_budgets_are_warned_of(tmp_path):
    write_run(tmp_path / "a", 0.1, training_steps=1000)
    write_run(tmp_path / "b", 0.1, training_steps=2000, mixer="vdn")
    assert "unequal --steps (QMIX (tuned): 1,000; VDN (tuned): 2,000)" in grouped(tmp_path)[1]


def test_an_exact_repeat_is_not_a_second_seed(tmp_path):
    write_run(tmp_path / "a", 0.1)
    write_run(tmp_path / "b", 0.1)
    (game,), warnings = grouped(tmp_path)
    assert len(game.counted["QMIX (tuned)"]) == 1
    assert "repeats seed 0 and the settings" in warnings


def test_unfinished_and_damaged_runs_are_named_and_left_out(tmp_path):
    write_run(tmp_path / "done", 0.5)
    write_run(tmp_path / "going", 0.1, seed=1, finished=False)
    write_run(tmp_path / "new", 0.1, seed=2, steps=(), finished=False)
    write_run(tmp_path / "torn", 0.1, seed=3).summary.write_text("{")
    write_run(tmp_path / "nan", float("nan"), seed=4)
    (game,), warnings = grouped(tmp_path)
    assert game.scores("QMIX (tuned)").tolist() == [0.5]
    for expected in (
        f"unfinished and left out of the statistics ({tmp_path / 'going'})",
        "new is left out: it has not been evaluated",
        "torn/summary.json is not valid JSON",
        "nan/summary.json is damaged",
    ):
        assert expected in warnings


def test_simulators_and_real_games_are_never_pooled(tmp_path):
    for env, score in {"battle:3m": 1, "battle:8m": 0.8, "smac:3m": 0.2, "smac:8m": 0}.items():
        write_seeds(tmp_path / env, [score] * 2, env=env)
    for env in ("tennis", "unity:/builds/Tennis"):
        write_run(tmp_path / env[:5], 1, task="ddpg", env=env)
    pooled = {suite.name: suite for suite in suites(grouped(tmp_path)[0])}
    assert {name: len(suite.games) for name, suite in pooled.items()} == {
        "battle": 2,
        "smac": 2,
        "tennis": 1,
        "unity": 1,
    }
    assert pooled["battle"].interquartile_means["QMIX (tuned)"].value == pytest.approx(0.9)
    assert pooled["smac"].interquartile_means["QMIX (tuned)"].value == pytest.approx(0.1)


def test_games_are_pooled_only_with_the_same_algorithms(tmp_path):
    write_run(tmp_path / "a", 1)
    write_run(tmp_path / "b", 1, mixer="vdn")
    write_run(tmp_path / "c", 0, env="battle:8m")
    assert [suite.name for suite in suites(grouped(tmp_path)[0])] == [
        "battle (QMIX (tuned) VDN (tuned))",
        "battle (QMIX (tuned))",
    ]


def test_returns_are_scaled_before_they_are_pooled(tmp_path):
    write_run(tmp_path / "a", 250, task="dqn", env="gym:CartPole-v1", curve=[0, 500, 300])
    write_run(tmp_path / "b", -100, task="dqn", env="gym:Acrobot-v1", curve=[-500, -200, -150])
    (suite,) = suites(grouped(tmp_path)[0])
    assert suite.interquartile_means["DQN"].value == pytest.approx((0.5 + 1) / 2)


def test_marl_eval_gets_as_many_runs_and_steps_of_each(tmp_path):
    write_seeds(tmp_path / "qmix", [0.8, 0.9], steps=(0, 400), curve=[0, 0.4])
    write_seeds(tmp_path / "vdn", [0.5], steps=(0, 100), mixer="vdn")
    warnings = []
    content = marl_eval_json(suites(grouped(tmp_path)[0], "last")[0], warnings.append)
    assert content["battle"]["3m"]["QMIX (tuned)"] == {
        "run_1": {
            "step_1": {"step_count": 0, "return": [0], "win_rate": [0]},
            "step_2": {"step_count": 100, "return": [0.1], "win_rate": [0.1]},
            "absolute_metrics": {"return": [0.8], "win_rate": [0.8]},
        }
    }
    assert "the first 1 run(s) of each algorithm and the first 100 steps" in warnings[0]


def test_rivals_are_scored_by_side_and_a_changed_map_is_another_game(tmp_path):
    run = write_run(tmp_path / "tag", 0, task="ppo", env="python:games:Tag", sides=["cat", "mouse"])
    metrics = run.path / "metrics.jsonl"
    metrics.write_text(metrics.read_text().replace("}", ', "eval_cat_return": 3, "eval_mouse_return": -3}'))
    write_run(tmp_path / "team", 1, env="python:games:Meet", sides=["team"])
    for seed, limit in enumerate((50, 60, 50)):
        write_run(
            tmp_path / f"map-{seed}",
            1,
            env="battle:/moved/my.yaml" if seed == 2 else "battle:/my.yaml",
            facts={"map_content": {"limit": limit}},
            seed=seed,
        )
    games, _ = grouped(tmp_path)
    assert {game.name: game.scores(next(iter(game.runs)), "last").tolist() for game in games} == {
        "battle:/my.yaml": [1, 1],
        "battle:/my.yaml, map version 2": [1],
        "python:games:Meet": [1],
        "python:games:Tag, side cat": [3],
        "python:games:Tag, side mouse": [-3],
    }
