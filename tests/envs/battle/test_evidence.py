import csv
import logging
from pathlib import Path

import pytest

from benchmarks.fidelity.compare import table
from benchmarks.fidelity.networks import by_map, gaps_by_kind, map_rows
from parl_apps import api
from parl_apps.envs.battle.evidence import Evidence, caveat, evidence_by_map

DOCS = Path(__file__).parents[3] / "docs"
ROWS = [
    {"map": "3m", "repository": repository, "real win %": real, "simulated win %": ours}
    | {"gap": abs(real - ours), "win % if left out": left_out}
    for repository, real, ours, left_out in (("a", 90, 96, 99), ("a", 80, 68, 62), ("b", 0, 3, 3))
]


def test_gaps_are_shown_apart_for_winners_and_for_repositories_left_out_of_the_fit():
    figures = [(row["number"], row["mean gap"], row["simulated less real"]) for row in gaps_by_kind(ROWS)]
    assert figures == [(3, 7, -1), (2, 9, -3), (3, 10, -2)]


def test_a_network_that_fails_vouches_for_nothing():
    assert by_map(ROWS) == {"3m": Evidence(networks=3, winners=2, sources=1, mean_gap=7, largest_gap=12)}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("6h_vs_8z", "known to differ"),
        ("3s5z", "Too few"),
        ("corridor", "No network"),
        ("my/3m.yaml", "No network"),
    ],
)
def test_a_map_that_misses_or_is_unproven_has_a_caveat(name, words):
    assert words in caveat(name) and not caveat("3m")


def test_a_run_gives_the_caveat_before_it_trains(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    api.train(
        "qmix", env="battle:2m_vs_1z", steps=1, final_episodes=1, test_episodes=1, actors=0, output=tmp_path
    )
    assert caveat("2m_vs_1z") in next(line for line in caplog.messages if line.startswith("Game:"))


def test_the_manual_and_the_runs_rest_on_the_same_figures():
    assert table(map_rows(evidence_by_map())) in (DOCS / "fidelity.md").read_text()
    rows = list(csv.DictReader((DOCS / "data/fidelity-networks.csv").read_text().splitlines()))
    measured = by_map([row | {name: float(row[name]) for name in ("gap", "real win %")} for row in rows])
    assert measured.keys() == evidence_by_map().keys()
    for name, evidence in evidence_by_map().items():
        assert measured[name] == pytest.approx(evidence, abs=0.11)
