"""The comparison of learning curves, on runs whose scores are known."""

import json

import pytest

from benchmarks.fidelity.learning_pace import COLOURS, MAPS, compare, under_other_rules
from parl_apps.envs.battle.battles import RULES_VERSION
from parl_apps.runs.folder import config_bytes


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "learning-curves.csv").write_text(
        "algorithm,map,game_version,win_0.25M,win_0.5M,win_1M\n"
        "QMIX,2s3z,4.10 (other),0.1,0.34,0.9\n"
        "QMIX,2s3z,4.6.2,0.9,0.9,0.9\n"
        + "".join(f"{algorithm},{name},4.10 (one),0.2,0.3,0.9\n" for algorithm in COLOURS for name in MAPS)
    )
    return tmp_path


def add_run(folder, seed, steps, win_rate_at_1m, rules=(RULES_VERSION,)):
    run = folder / f"2s3z-QMIX-{seed}"
    run.mkdir()
    (run / "config.yaml").write_bytes(config_bytes("qmix", {"facts": {"battle_rules": list(rules)}}))
    rows = [{"env_steps": at, "eval_win_rate": win_rate_at_1m * at / 1e6} for at in range(0, steps + 1, 5000)]
    (run / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_the_median_run_is_held_to_the_range_of_the_real_ones(folder):
    for seed, slope in enumerate((1, 0.2, 1.6)):
        add_run(folder, seed, 525_000, slope)
    assert [
        (row["steps"], row["each run"], row["real win %"], row["met"]) for row in compare(folder, folder)
    ] == [
        ("0.25M", "25.0 5.0 40.0", "10 to 20", True),
        ("0.5M", "50.0 10.0 80.0", "30 to 34", False),
    ]


def test_a_run_counts_at_a_step_once_its_tests_on_both_sides_are_in(folder):
    add_run(folder, 0, 520_000, 1)
    assert [row["steps"] for row in compare(folder, folder)] == ["0.25M"]


def test_runs_played_wholly_or_partly_under_other_rules_are_named(folder):
    for seed, rules in enumerate([(RULES_VERSION,), (1,), (1, RULES_VERSION)]):
        add_run(folder, seed, 0, 0, rules)
    assert under_other_rules(folder) == ["2s3z-QMIX-1", "2s3z-QMIX-2"]
