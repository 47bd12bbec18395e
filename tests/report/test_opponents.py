"""Reports tell opponents apart by what they are."""

import json

import pytest

from parl_apps.envs.opponents import Network, networks
from parl_apps.errors import UserError
from parl_apps.report import tables
from parl_apps.report.compare import _baselines_of
from parl_apps.report.games import same_maps, suites
from parl_apps.report.groups import group_runs
from parl_apps.report.records import find_runs
from tests.report.made_up_runs import grouped, write_run

ONE, OTHER = "1" * 64, "2" * 64


def test_only_runs_against_the_same_opponents_go_together(tmp_path, monkeypatch):
    for checksum in (ONE, OTHER):
        monkeypatch.setitem(networks, checksum, Network(b"", ()))
    cases = [
        (["/a/team", "kite"], {"opponents": {"/a/team": ONE}}),
        (["kite", "/b/moved"], {"opponents": {"/b/moved": ONE}}),
        (["/a/team", "kite"], {"opponents": {"/a/team": OTHER}}),
        (["/a/team", "kite", "kite"], {"opponents": {"/a/team": ONE}}),
        (["python:m:C"], {"code": {"opponent m:C": ["before"]}}),
        (["python:m:C"], {"code": {"opponent m:C": ["after"]}}),
        (["stock"], {}),
        (["stock", "stock"], {}),
    ]
    for seed, (names, facts) in enumerate(cases):
        write_run(tmp_path / str(seed), 0.5, env="battle:3m", seed=seed, opponent=names, facts=facts)
    games, warnings = grouped(tmp_path)
    assert not warnings
    assert {game.name: [run.settings["seed"] for run in game.all_runs] for game in games} == {
        "battle:3m": [6, 7],
        "battle:3m, against a mix of kite and team@11111111": [0, 1],
        "battle:3m, against a mix of kite and team@22222222": [2],
        "battle:3m, against a mix of kite (2 shares) and team@11111111": [3],
        "battle:3m, against python:m:C": [4],
        "battle:3m, against python:m:C, opponent version 2": [5],
    }
    assert games[0].title.endswith(", against the stock AI")
    with pytest.raises(UserError, match="never pooled"):
        group_runs(find_runs([tmp_path], print), (), print, pool=["opponent"])


def test_no_suite_and_no_figure_of_the_real_game_mixes_opponents(tmp_path):
    for name in ("3m", "8m"):
        for opponent in ("stock", "kite"):
            write_run(tmp_path / f"{name}-{opponent}", 0.5, env=f"battle:{name}", opponent=opponent)
    write_run(tmp_path / "real", 0.5, env="smac:3m")
    games, _ = grouped(tmp_path)
    assert {suite.name: len(suite.games) for suite in suites(games)} == {
        "battle": 2,
        "battle, against kite": 2,
        "smac": 1,
    }
    assert [game.name for game in same_maps(games)["3m"]] == ["battle:3m", "smac:3m"]


def test_a_mix_is_tabled_for_each_member_wherever_its_file_lay(tmp_path, monkeypatch):
    monkeypatch.setitem(networks, ONE, Network(b"", ()))
    drawn = [{"team@11111111": 0.2, "kite": 1.0}, {"moved@11111111": 0.6}]
    for seed, (path, rates) in enumerate(zip(("/a/team", "/b/moved"), drawn, strict=True)):
        mix = {"opponent": [path, "kite"], "facts": {"opponents": {path: ONE}}}
        run = write_run(tmp_path / str(seed), 0.5, env="battle:3m", seed=seed, **mix)
        summary = json.loads(run.summary.read_text())
        summary["final"]["by_opponent"] = {label: {"win_rate": rate} for label, rate in rates.items()}
        run.summary.write_text(json.dumps(summary))
    (game,), _ = grouped(tmp_path)
    table = tables.for_computing(tables.scores_by("opponent", game))
    assert table[["opponent", "runs", "score"]].to_numpy().tolist() == [
        ["kite", 1, 1.0],
        ["team@11111111", 2, pytest.approx(0.4)],
    ]


def test_the_zoo_stands_beside_runs_against_any_opponent_but_its_own_and_in_their_mean(tmp_path):
    for name, rate in (("3m", 0.5), ("mmm", 0.75)):
        write_run(tmp_path / name, rate, env=f"battle:{name}", opponent="kite")
    games, _ = grouped(tmp_path)
    for game, rate in zip(games, (0.1, 0.2), strict=True):
        assert _baselines_of(game)["zoo"] == game.options["env"].replace("battle", "zoo")
        game.baselines["zoo"] = {"win_rate": rate}
    assert tables.games_by_algorithms(games, "best")[1][tables.ZOO_COLUMN].tolist() == [0.1, 0.2]
    assert tables.means_over(games, "best").endswith(" 62.5%; zoo (trained on stock) 15.0%.")
    write_run(tmp_path / "stock", 1.0, env="battle:3m")
    games, _ = grouped(tmp_path)
    assert "zoo" not in _baselines_of(games[0]) and not tables.means_over(games, "best")
