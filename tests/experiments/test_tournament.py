"""Tournaments, with entrants whose results are known beforehand."""

import json
import math

import numpy as np
import pytest

from parl_apps import api
from parl_apps.cli.main import main
from parl_apps.report import tournament as report
from parl_apps.report.ratings import ratings
from tests.policies.own_opponents import Moody


class Pacifist:
    """Walks towards the foes, and never fires."""

    def command(self, battle):
        for unit in battle.units:
            unit.move(battle.foes[0].x, battle.foes[0].y + battle.step % 2 * 4 - 2)


@pytest.fixture
def without_pictures(monkeypatch):
    monkeypatch.setattr(report, "heat_map", lambda result: {})


def counts(rows):
    return {(row["entrant"], row["opponent"]): (row["wins"], row["draws"], row["losses"]) for row in rows}


def test_two_ratings_differ_by_the_odds_with_one_draw_added():
    rating_P, half_P = ratings(np.array([[0, 99.5], [9.5, 0]]))
    assert rating_P == pytest.approx([1700, 1300])
    assert half_P == pytest.approx(1.96 * 400 / math.log(10) * math.sqrt(1 / 100 + 1 / 10) / 2, rel=1e-4)


def test_a_chain_of_unbeaten_players_has_finite_ratings():
    rating_P, half_P = ratings(np.diag([999_999.5] * 3, 1))
    assert np.diff(rating_P) == pytest.approx(-400 * math.log10(2e6))
    assert np.isfinite(half_P).all()


def test_an_even_map_is_played_from_both_sides(tmp_path, without_pictures):
    result = api.tournament([Pacifist, "stock", "hard"], tmp_path / "cup", env="3m", episodes=3)
    name = result["ratings"][-1]["entrant"]
    assert name.endswith(":Pacifist")
    assert counts(result["matches"])[name, "stock"] == (0, 0, 3)
    assert counts(result["matches"])["stock", name] == (3, 0, 0)
    assert counts(result["table"])["hard", name] == (6, 0, 0)
    assert len(result["table"]) == 6
    stored = json.loads((tmp_path / "cup" / "tournament.json").read_text())
    assert stored | {"folder": str(tmp_path / "cup")} == result


def test_other_entrants_do_not_change_a_pairs_battles(tmp_path, without_pictures):
    few, more = (
        counts(api.tournament(names, tmp_path / names[0], env="3m", episodes=130)["matches"])
        for names in (["stock", "weakest"], ["hard", "weakest", "stock"])
    )
    assert few.items() <= more.items()
    assert {sum(each) for each in few.values()} == {130}


def test_a_built_object_meets_the_same_battles_under_any_name(tmp_path, without_pictures):
    first, second = (
        api.tournament([Moody(), "random"], tmp_path / name, env="3m", episodes=12) for name in "ab"
    )
    assert [*counts(first["matches"]).values()] == [*counts(second["matches"]).values()]


def test_a_battle_that_runs_out_of_time_is_drawn(tmp_path, without_pictures):
    result = api.tournament(["stock", "kite"], tmp_path, env="3m", episodes=2, max_episode_steps=3)
    assert counts(result["table"])["kite", "stock"] == (0, 4, 0)
    assert [row["rating"] for row in result["ratings"]] == pytest.approx([1500, 1500])


def test_on_an_uneven_map_entrants_play_the_armies_that_they_fit(tmp_path, capsys):
    flags = ["--env", "battle:2m_vs_1z", "--episodes", "2", "--output", str(tmp_path)]
    assert main(["tournament", "zoo:2m_vs_1z", "hard", "stock", *flags]) == 0
    table = counts(json.loads((tmp_path / "tournament.json").read_text())["table"])
    assert set(table) == {(one, other) for one in ("zoo:2m_vs_1z", "stock") for other in ("hard", "stock")}
    assert (table["zoo:2m_vs_1z", "stock"], table["stock", "stock"]) == ((2, 0, 0), (0, 0, 2))
    assert "stock as the allies" in capsys.readouterr().out
    assert (tmp_path / "heat-map.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "ratings.csv").read_text().startswith("entrant,army,rating,rating_low,rating_high")


def test_why_an_entrant_plays_only_one_army_is_told(tmp_path, without_pictures, caplog):
    class Picky(Moody):
        def __init__(self, spec):
            self.plan = {5: "ours"}[spec.n_agents]

    with caplog.at_level("INFO", "parl_apps"):
        api.tournament([Picky, "stock"], tmp_path, env="5m_vs_6m", episodes=1, max_episode_steps=1)
    assert "fits only the allies" in caplog.text and "raised KeyError: 6" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("stock kite", "add --env"),
        ("stock --env 3m", "from 2 to 32 entrants"),
        ("stock kite KITE --env 3m", "kite is entered 2 times"),
        ("stock kyte --env 3m", "did you mean kite"),
        ("stock kite --env gym:CartPole-v1", "no second army"),
        ("stock zoo:3m --env 2m_vs_1z", "fits neither army of battle:2m_vs_1z: it was trained on battle:3m"),
        ("stock zoo:3m --env 8m", "would play 8 marines against 8 marines. Leave it out"),
        ("hard hard:wait --env 2m_vs_1z", "no entrant fits the allies"),
        ("stock kite --env 3m --no-action-mask", "SMACv2's scenarios"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, capsys, arguments, message):
    assert main(["tournament", *arguments.split(), "--output", str(tmp_path / "cup")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "cup").exists()
