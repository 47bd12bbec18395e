import shlex

import numpy as np
import pytest

from parl_apps import api
from parl_apps.cli.main import read_command
from parl_apps.envs.battle.maps import map_names
from parl_apps.policies import zoo
from parl_apps.runs.policy_file import PolicyFile
from tests.short_runs import SHORT
from tools.train_zoo import KINDS

MAPS = map_names()[:23]
BATTLES, ENOUGH = 256, 0.85
"""A team that wins 80% reaches this share twice in 100 tries, and one that wins 90% misses it once in 200."""


def test_every_map_has_a_team_and_all_fit_in_15_mb():
    assert set(zoo.teams()) == {*MAPS, *KINDS["league"], *KINDS["robust"], "all"}
    assert sum(path.stat().st_size for path in zoo.teams().values()) < 15e6


@pytest.mark.parametrize("name", MAPS)
def test_a_team_wins_its_map_under_the_rules_that_it_names(name):
    team, score = PolicyFile.read(zoo.teams()[name]), api.evaluate(f"zoo:{name}", episodes=BATTLES)
    assert score["env"] == f"battle:{name}"
    assert score["win_rate"] >= ENOUGH
    assert team.settings["facts"]["battle_rules"] == [score["rules_version"]]
    assert not any(key.startswith("mixer") for key in team.weights)
    assert f"--env battle:{name} " in team.made_by
    read_command(shlex.split(team.made_by)[1:])


@pytest.mark.parametrize("name", KINDS["league"])
def test_a_league_team_beats_the_stock_ai_and_scripts_that_it_never_met(name):
    assert PolicyFile.read(zoo.teams()[name]).made_by == KINDS["league"][name].command
    assert api.evaluate(f"zoo:{name}", opponent="stock", episodes=BATTLES)["win_rate"] >= ENOUGH
    assert api.evaluate(f"zoo:{name}", opponent="hard", episodes=32)["win_rate"] > 0.7


@pytest.mark.parametrize("name", KINDS["robust"])
def test_a_robust_team_wins_and_is_paid_as_any_other(name):
    assert PolicyFile.read(zoo.teams()[name]).made_by == KINDS["robust"][name].command
    score = api.evaluate(f"zoo:{name}", episodes=BATTLES)
    assert score["win_rate"] >= ENOUGH and score["mean_return"] > 19.5


def test_a_robust_team_is_proved_safe_from_starts_where_the_stock_one_is_not(tmp_path):
    robust, stock = (
        api.certify(f"zoo:{name}", method="actions", m=40, output=tmp_path / name).certified_win_rate
        for name in ("3m-robust", "3m")
    )
    assert robust > 0.5 > stock


def test_the_generalist_wins_maps_of_each_race_and_sizes_that_it_never_met():
    assert PolicyFile.read(zoo.teams()["all"]).settings["env"].count(",") == len(MAPS) - 1
    scores = api.evaluate("zoo:all", env="battle:MMM2,2c_vs_64zg,bane_vs_bane,7m_vs_8m,4s6z", episodes=16)
    assert min(score["win_rate"] for score in scores["by_map"].values()) > 0.7


def test_each_team_that_the_tool_trains_has_a_command_that_would_train_it():
    for teams in KINDS.values():
        read_command(shlex.split(next(iter(teams.values())).command)[1:])


def test_a_team_is_found_in_any_letter_case_and_a_wrong_name_gets_the_nearest():
    assert zoo.team_file("Zoo:mmm2") == zoo.teams()["MMM2"]
    with pytest.raises(api.UserError, match="corridor"):
        api.evaluate("zoo:coridor")


@pytest.mark.parametrize("name", ["3m", "5m_vs_6m"])
def test_a_run_starts_from_a_team(tmp_path, name):
    short = {key: value for key, value in SHORT["qmix"].items() if key != "rnn_hidden_dim"}
    short |= {"env": f"battle:{name}", "steps": 400, "lr": 1e-9}
    api.train("qmix", init_from=f"zoo:{name}", output=tmp_path, **short)
    trained = PolicyFile.read(tmp_path / "checkpoints" / "latest.safetensors")
    assert trained.settings["init_from"] == f"zoo:{name}"
    for key, array in PolicyFile.read(zoo.teams()[name]).weights.items():
        assert trained.weights[f"agent.{key}"] == pytest.approx(array, abs=1e-5)


def test_a_team_is_replayed_exported_and_certified(tmp_path):
    assert api.replay("zoo:3m", output=tmp_path / "battle.gif").stat().st_size
    arrays = np.load(api.export("zoo:3m", format="pymarl", output=tmp_path / "agent.npz"))
    assert (PolicyFile.read(zoo.teams()["3m"]).weights["fc1.weight"] == arrays["fc1.weight"].T).all()
    with pytest.raises(api.UserError, match="--agent flat"):
        api.export("zoo:MMM2", format="pymarl", output=tmp_path / "other.npz")
    assert (api.export("zoo:MMM2", output=tmp_path / "paddle") / "policy.pdiparams").exists()
    certificate = api.certify("zoo:3m", method="gre", sigma=0.01, m=100, output=tmp_path / "proof")
    assert certificate.results[0].certified_at(0) > 0.8
    assert api.evaluate(tmp_path / "proof", episodes=32)["win_rate"] > 0.8
