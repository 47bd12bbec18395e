"""What goes into a paper: the marked tables, the figures' layout and the order of the algorithms."""

import json
import logging
import runpy

import numpy as np
import pandas as pd
import pytest
from matplotlib.lines import Line2D

from parl_apps.errors import UserError
from parl_apps.experiments import sweep
from parl_apps.report import compare, figures, learning_curves, tables
from parl_apps.report.formats import as_latex
from parl_apps.report.games import Game
from parl_apps.report.groups import group_runs
from parl_apps.report.records import find_runs
from tests.report.made_up_runs import grouped, read_csv, write_run
from tests.short_runs import REPOSITORY, SHORT

SCORES = {
    "3m": {"Zed": [0.2, 0.4, 0.9], "Mid": [0.5, 0.5, 0.2], "Abe": [0.1, 0.1, 0.1]},
    "2s3z": {"Zed": [0.7, 0.7, 0.7], "Abe": [0.7, 0.70001, 0.8]},
}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    root, chosen = tmp_path_factory.mktemp("swept"), {}
    for label in SCORES["3m"]:
        for name in (name for name in SCORES if label in SCORES[name]):
            chosen[cell := f"battle-{name}/{label}"] = ""
            for seed, score in enumerate(SCORES[name][label]):
                run = write_run(root / cell / f"seed-{seed}", score, env=f"battle:{name}", seed=seed)
                run.label.write_text(label)
    (root / "sweep.json").write_text(json.dumps({"format_version": 2, "chosen": chosen}))
    return root


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr(figures.Figure, "savefig", lambda *_, **__: None)


def test_the_best_of_each_row_is_marked_in_one_table_with_files_in_folders(
    swept, tmp_path, caplog, no_pictures
):
    with caplog.at_level(logging.INFO, "parl_apps"):
        folder = compare.report(swept, tmp_path / "out", baselines="none", folders=True, focus="mid")
    (printed,) = (record.getMessage() for record in caplog.records if record.levelno == logging.INFO)
    words, headings, tied, plain, means = printed.splitlines()
    assert means == "The mean of these 2 games: Zed 55.0%; Abe 40.0%."
    assert "not StarCraft II" in words
    assert headings.split()[2:] == ["Zed", "Mid", "Abe"]
    assert (tied.count("*"), plain.count("*")) == (2, 1)
    assert "50.0% (35.0% to 50.0%) *" in plain
    means = read_csv(folder / "last-policy-mean.csv")[1]
    assert (float(means["Zed"]), float(means["Zed sd"])) == pytest.approx((0.5, 0.13**0.5))
    latex = (folder / "latex/last-policy-mean.tex").read_text()
    assert r"\textbf{\boldmath 50.0\%} $\pm$ 36.1\% & 40.0\% $\pm$ 17.3\% &" in latex
    assert "& win rate &" in (folder / "latex/scores-last.tex").read_text()
    assert '<td class="best">50.0% ± 36.1%</td>' in (folder / "report.html").read_text()
    pairs = [(row["algorithm"], row["beats"]) for row in read_csv(folder / "improvement.csv")]
    assert pairs == [("Zed", "Abe"), ("Mid", "Zed"), ("Mid", "Abe")]  # 2s3z has no Mid
    assert (folder / "figures/battle-3m/battle-3m-median.pdf").exists()
    assert {path.suffix for path in folder.iterdir() if path.is_file()} == {".html", ".csv", ".json"}


def test_a_focus_that_is_no_algorithm_is_refused(swept, tmp_path):
    with pytest.raises(UserError, match=r"\(Zed; Abe; Mid\), not 'qmix'"):
        compare.report(swept, tmp_path / "out", focus="qmix")


def test_nothing_is_marked_where_it_is_unknown_which_way_is_better(swept):
    (game,) = group_runs(find_runs([swept / "battle-3m"], print), (), print)
    assert list(game.runs) == ["Zed", "Mid", "Abe"]  # in a part of the sweep too
    for run in game.all_runs:
        run.summary["final"]["dead_allies"] = run.summary["final"]["win_rate"]
    game.measure = "dead_allies"
    assert not any(cell.is_best for cell in tables.games_by_algorithms([game], "best")[0].iloc[0, 2:])


def test_a_grid_says_once_where_its_games_were_played(swept):
    games, _ = grouped(swept)
    place = " in the built-in battle simulator (not StarCraft II), rules version 4"
    for game in games:
        for run in game.all_runs:
            run.game_title = game.name[7:] + place
    assert learning_curves._titles(games) == (f"All{place}, against the stock AI", ["2s3z", "3m"])
    (real,), _ = grouped(swept / "battle-3m")
    heading, titles = learning_curves._titles([*games, real])
    assert (heading[:6], titles[2]) == ("Unless", "Title of battle:3m, against the stock AI")
    real.label = "Mine"
    assert learning_curves._titles([*games, real])[1][0] == f"2s3z{place}, against the stock AI"


def test_a_long_legend_takes_no_room_from_the_curves():
    heights = []
    for labels in (["QMIX"], [f"WWW {n} " * 12 for n in range(8)]):
        with figures.drawing("A game", 2.2) as (axes, _):
            figures.add_legend(axes.figure, dict.fromkeys(labels, Line2D([], [])))
        heights.append(axes.get_position().height * axes.figure.get_figheight())
        assert axes.figure.legends[0].get_window_extent().width < axes.figure.bbox.width
    assert heights[1] == pytest.approx(heights[0], rel=0.1)


def test_a_long_table_comes_in_parts_that_fit_a_page():
    assert as_latex(pd.DataFrame({"run": np.arange(81)})).count(r"\begin{tabular}") == 3


def test_a_sweep_replaces_only_its_reports_own_files(tmp_path):
    for name in (
        "report/flat.csv",
        "report/figures/a/b.png",
        "report/latex/c.tex",
        "report/latex/mine",
        "run",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    names = [
        "flat.csv",
        "figures/a/b.png",
        "latex/c.tex",
        "../run",
        str(tmp_path / "run"),
        "gone",
        "latex",
        7,
    ]
    sweep._remove_report(tmp_path / "report", names)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["latex", "mine", "report", "run"]


def test_optuna_prunes_a_trial_through_the_callback(no_pictures):
    optuna = pytest.importorskip("optuna")
    objective = runpy.run_path(str(REPOSITORY / "examples" / "tune_with_optuna.py"))["objective"]
    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.MedianPruner(n_startup_trials=1))
    study.add_trial(optuna.trial.create_trial(value=99, intermediate_values={1: 99}))
    short = SHORT["qmix"] | {"env": "battle:3m", "steps": 600}
    study.optimize(lambda trial: objective(trial, **short), n_trials=1)
    study.pruner = optuna.pruners.NopPruner()
    study.optimize(lambda trial: objective(trial, **short), n_trials=1)
    _, pruned, whole = study.trials
    assert (pruned.state.name, whole.state.name) == ("PRUNED", "COMPLETE")
    assert list(pruned.intermediate_values) == list(whole.intermediate_values)[:-1] == [0, 1]


def looks_of(*methods_by_game):
    games = [Game("g", {"env": "gym:g"}, runs={name: [] for name in names}) for names in methods_by_game]
    looks = figures.looks_for(games)
    return {name: (look["color"], look["marker"]) for name, look in looks.items()}


def test_a_variant_has_its_algorithms_colour_in_a_game_of_its_own():
    stock = ["IQL", "VDN", "QMIX", "QPLEX"]
    looks = looks_of([*stock, "IPPO", "MAPPO"], [*(f"{name}+entity" for name in stock), "IPPO", "MAPPO"])
    assert all(looks[f"{name}+entity"][0] == looks[name][0] for name in stock)
    assert len(set(looks.values())) == 10


def test_lines_on_one_axes_differ_and_stock_methods_keep_their_looks():
    looks = looks_of(["Ours", "QMIX+Mine", "QMIX (tuned)", "QMIX (pymarl)", "VDN", "IQL+entity"])
    assert [len(set(part)) for part in zip(*looks.values(), strict=True)] == [6, 6]
    for name in ("QMIX (tuned)", "VDN", "IQL+entity"):
        assert looks[name] == looks_of([name])[name]
