"""The comparison of learning curves, on runs whose scores are known."""

import json
import sys

import pytest

from benchmarks.fidelity.curves import PYMARL2, real_curves
from benchmarks.fidelity.learning_pace import METHODS, STUDIES, Study, main, under_other_rules
from parl_apps import api
from parl_apps.envs.battle.battles import RULES_VERSION
from parl_apps.runs.folder import config_bytes

PACE = STUDIES["pace"].within(["2s3z"], ["QMIX"], 1_000_000)
ORDER = STUDIES["order"].within(["3s5z"], list(METHODS), 1_000_000)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "policies.json").touch()
    (tmp_path / "learning-curves.csv").write_text(
        "algorithm,map,game_version,win_0.25M,win_0.5M,win_1M,win_2M\n"
        "QMIX,2s3z,4.10 (one),0.2,0.3,0.9,\n"
        "QMIX,2s3z,4.10 (other),0.1,0.34,0.9,\n"
        "QMIX,2s3z,4.6.2,0.9,0.9,0.9,\n"
        "IQL,3s5z,4.6.2,0,0,0.1,\n"
        "VDN,3s5z,4.10,0,0,0.55,\n"
        "QPLEX,3s5z,4.10,0,0.15,0.8,\n"
        "QMIX,3s5z,4.10 (one),0,0,0.8,\n"
        "QMIX,3s5z,4.10 (other),0,0,1,\n"
    )
    (tmp_path / "more-curves.csv").write_text(
        "map,algorithm,game,win_0.25M,win_0.5M,win_1M,win_2M\n"
        "MMM2,qmix,,0,0,0.9,0.9\n"
        "MMM2,qmix_env=8_adam_td_lambda,4.10,0,0,0.1,0.4\n"
    )
    return tmp_path


def add_run(folder, cell, seed, steps, win_rate_at_1m, rules=(RULES_VERSION,)):
    run = folder / f"battle-{cell}/seed-{seed}"
    run.mkdir(parents=True)
    (run / "config.yaml").write_bytes(config_bytes("qmix", {"facts": {"battle_rules": list(rules)}}))
    rows = [{"env_steps": at, "eval_win_rate": win_rate_at_1m * at / 1e6} for at in range(0, steps + 1, 5000)]
    (run / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_the_median_run_is_held_to_the_range_of_the_real_ones(folder):
    for seed, slope in enumerate((1, 0.2, 1.6)):
        add_run(folder, "2s3z/QMIX", seed, 525_000, slope)
    rows = PACE.compare(folder, folder)
    assert [(row["steps"], row["each run"], row["real win %"], row["met"]) for row in rows] == [
        ("0.25M", "25.0 5.0 40.0", "10 to 20", True),
        ("0.5M", "50.0 10.0 80.0", "30 to 34", False),
        ("1M", "", "90", None),
    ]


def test_a_run_counts_at_a_step_once_its_tests_on_both_sides_are_in(folder):
    add_run(folder, "2s3z/QMIX", 0, 520_000, 1)
    assert [row["met"] for row in PACE.compare(folder, folder)] == [True, None, None]


def test_the_older_game_counts_only_for_a_method_that_has_no_other_curve(folder):
    assert [curve[250_000] for curve in real_curves(folder, "2s3z", "QMIX")] == [20, 10]
    assert [curve[1_000_000] for curve in real_curves(folder, "3s5z", "IQL")] == [10]


def test_only_pairs_over_15_points_apart_have_an_order_to_keep(folder):
    rows = ORDER.compare(folder, folder)
    assert {(row["steps"], row["ahead"], row["behind"], row["real lead"]) for row in rows} == {
        ("1M", "QMIX", "VDN", 35),
        ("1M", "QMIX", "IQL", 80),
        ("1M", "VDN", "IQL", 45),
        ("1M", "QPLEX", "VDN", 25),
        ("1M", "QPLEX", "IQL", 70),
    }


@pytest.mark.parametrize(
    ("wins", "n_met", "n_not_run", "passes"),
    [
        ({"IQL": 0.1, "VDN": 0.2, "QMIX": 0.3, "QPLEX": 0.9}, 5, 0, True),
        ({"IQL": 0.1, "VDN": 0.5, "QMIX": 0.3, "QPLEX": 0.9}, 4, 0, True),
        ({"IQL": 0.1, "VDN": 0.95, "QMIX": 0.3, "QPLEX": 0.9}, 3, 0, False),
        ({"IQL": 0, "VDN": 0, "QMIX": 0, "QPLEX": 0}, 0, 0, False),
        ({"IQL": 0.1, "VDN": 0.2, "QMIX": 0.3}, 3, 2, False),
    ],
)
def test_four_pairs_in_five_must_keep_their_order(folder, wins, n_met, n_not_run, passes):
    for method, win_rate in wins.items():
        add_run(folder, f"3s5z/{method}", 0, 1_025_000, win_rate)
    verdict = ORDER.verdict(ORDER.compare(folder, folder))
    assert verdict == {"comparisons": 5, "met": n_met, "not run": n_not_run, "passes": passes}


@pytest.mark.parametrize(("win_rate_at_1m", "status"), [(0.29, 0), (0.31, 1), (0.09, 1)])
def test_pymarl2_must_be_within_20_points_at_both_steps(folder, monkeypatch, win_rate_at_1m, status):
    add_run(folder, f"MMM2/{PYMARL2}", 0, 2_025_000, win_rate_at_1m)
    flags = ["--runs", folder, "--evidence", folder, "--maps", "MMM2", "--compare-only"]
    monkeypatch.setattr(sys, "argv", ["learning_pace", *map(str, flags)])
    with pytest.raises(SystemExit) as ending:
        main()
    assert ending.value.code == status
    assert (folder / "learning-pymarl2.png").exists()


def test_a_sweep_takes_every_method_and_puts_it_where_it_is_read(tmp_path):
    study = Study(("3m",), tuple(METHODS), (250_000,))
    (file := tmp_path / "study.yaml").write_text(json.dumps(study.sweep()))
    unfinished = api.sweep(file, tmp_path / "runs", check=True)["unfinished"]
    assert unfinished == [f"battle-3m/{method}/seed-0" for method in METHODS]


def test_runs_played_wholly_or_partly_under_other_rules_are_named(folder):
    for seed, rules in enumerate([(RULES_VERSION,), (1,), (1, RULES_VERSION)]):
        add_run(folder, "2s3z/QMIX", seed, 0, 0, rules)
    assert under_other_rules(folder) == ["battle-2s3z/QMIX/seed-1", "battle-2s3z/QMIX/seed-2"]
