"""Other projects' results beside ours, and what a paper takes from a report."""

import json
import shutil
import subprocess

import pandas as pd
import pytest

from parl_apps.cli.main import main
from parl_apps.errors import UserError
from parl_apps.interop import sacred
from parl_apps.report import figures, learning_curves
from parl_apps.report.compare import ReportSettings, report
from parl_apps.report.formats import as_latex
from parl_apps.report.groups import group_runs
from parl_apps.report.records import find_runs
from parl_apps.report.statistics import Estimate, median
from tests.report.made_up_runs import grouped, read_csv, write_run, write_seeds

STEPS = [50, 10_050, 20_050]


def write_sacred(folder, curve, **config):
    """As PyMARL leaves it: still RUNNING, and with NumPy's numbers as objects."""
    folder.mkdir(parents=True)
    config = {"name": "qmix", "env": "sc2", "env_args": {"map_name": "3m"}, "seed": folder.name} | config
    returns = [{"py/object": "numpy.float64", "dtype": "float64", "value": 20 * y} for y in curve]
    info = {"test_battle_won_mean": curve, "test_return_mean": returns, "grad_norm": [{"py/reduce": []}]}
    info |= {f"{name}_T": STEPS[: len(curve)] for name in list(info)}
    config = {"t_max": 25_000, "test_interval": 10_000} | config
    for name, content in (("config", config), ("info", info), ("run", {"status": "RUNNING"})):
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    root = tmp_path_factory.mktemp("mixed")
    for seed, last in enumerate([0.1, 0.2, 0.4, 0.8, 0.9]):
        write_sacred(root / "sacred" / str(seed), [0, 1, last])
    write_sacred(root / "sacred" / "cut", [0, 1])
    write_run(root / "ours" / "old", 0.9, curve=[0, 1, 0.5])
    new = write_run(root / "ours" / "new", 0.9, curve=[0, 1, 0.5], seed=1)
    summary = json.loads(new.summary.read_text())
    new.summary.write_text(json.dumps(summary | {"last": summary["final"] | {"win_rate": 0.7}}))
    arguments = [root / "sacred", root / "ours", "--labels", "Theirs", "_R&D 100%", "--baselines", "none"]
    arguments += ["--rename", "battle:3m", "3 marines", "--output", root / "report"]
    assert main(["report", *map(str, arguments)]) == 0
    return root


def test_the_last_policy_stands_beside_the_best(mixed):
    ours, theirs = read_csv(mixed / "report" / "scores.csv")
    assert (ours["game"], ours["algorithm"]) == ("3 marines", "_R&D 100%")
    assert (ours["mean"], ours["last_mean"]) == ("0.9", "0.6")
    assert (theirs["game"], theirs["runs"], theirs["mean"]) == ("smac:3m", "5", "")
    assert [theirs[f"last_median{end}"] for end in ("", "_q1", "_q3")] == ["0.4", "0.2", "0.8"]
    runs = read_csv(mixed / "report" / "runs.csv")
    assert [row["last_from"] for row in runs[:2]] == ["curve", "fresh episodes"]
    assert runs[-1]["state"] == "unfinished"
    assert read_csv(mixed / "report" / "last-policy.csv")[1]["Theirs q3"] == "0.8"
    assert (
        r"smac:3m & win rate & - & 40.0\% (20.0\% to 80.0\%)"
        in (mixed / "report/last-policy.tex").read_text()
    )
    with pytest.raises(UserError, match="no score of a best policy"):
        report(mixed, mixed / "another", rank_by="best")


def test_real_and_simulated_curves_share_a_figure_that_names_each_game(mixed):
    assert (mixed / "report" / "3m-real-and-simulated-median.pdf").exists()
    games, _ = grouped(mixed)
    axes = figures.Figure().subplots()
    keys = learning_curves._draw(axes, games, "env_steps", median, figures.looks_for(games), counts=True)
    assert list(keys)[:2] == ["QMIX (tuned), simulator (2 runs)", "qmix (PyMARL), StarCraft II (5 runs)"]
    assert keys["qmix (PyMARL), StarCraft II (5 runs)"].get_ydata().tolist() == [0, 1, 0.4]


def test_runs_can_be_compared_at_a_step(mixed):
    runs = [run.up_to(5050) for run in find_runs([mixed / "sacred"], print)]
    (game,) = group_runs(runs, (), print)
    assert game.scores("qmix (PyMARL)", "last").tolist() == [0.5] * 6


def test_latex_takes_any_label(mixed, tmp_path):
    rows = [[r"[x] \input{y} $5 #1 ~^<>|", Estimate(-0.01, is_rate=True)], ["*", "--"], ["ΔΑς≤é", "我ą"]]
    table = as_latex(pd.DataFrame(rows, columns=["a_b", "TD(λ)"]))
    assert r"& $-$1.0\% \\" in table
    assert r"a\_b & TD($\lambda$) \\" in table
    assert r"{[}x] \textbackslash{}input\{y\} \$5 \#1" in table
    assert r"$\Delta$$A$$\varsigma$$\leq$é & \unicodeor{我}{6211}\unicodeor{ą}{0105}" in table
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed, so the tables were not compiled")
    tables = "\n\n".join([table, *(path.read_text() for path in (mixed / "report").glob("*.tex"))])
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{tables}\n\\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, check=True, capture_output=True)


def test_games_and_methods_that_differ_stay_apart(tmp_path):
    write_sacred(tmp_path / "1", [0, 0, 1])
    write_sacred(tmp_path / "2", [0, 0, 1], env_args={"map_name": "3m", "step_mul": 4})
    write_sacred(tmp_path / "3", [0, 0, 1], env="gymma", env_args={"key": "Foraging-v2"}, hidden_dim=64)
    write_run(tmp_path / "ours", 0.5, env="smac:3m")
    assert {game.name: list(game.runs) for game in grouped(tmp_path)[0]} == {
        "sacred-gymma:Foraging-v2": ["qmix (EPyMARL)"],
        "smac:3m": ["QMIX (tuned)", "qmix (PyMARL)"],
        'smac:3m, env_args={"step_mul": 4}': ["qmix (PyMARL)"],
    }


def test_one_label_never_merges_two_algorithms(tmp_path):
    write_seeds(tmp_path / "qmix", [0.1])
    write_seeds(tmp_path / "vdn", [0.1], mixer="vdn")
    assert [run.label for run in find_runs([tmp_path], print, ["Ours"])] == [
        "Ours: QMIX (tuned)",
        "Ours: VDN (tuned)",
    ]
    with pytest.raises(UserError, match="did you mean 'VDN'"):
        report(tmp_path, tmp_path / "report", rename={"VND": "Sum"})


def test_a_game_that_nobody_wins_is_scored_by_return(tmp_path):
    path = write_sacred(tmp_path / "1", [0, 0, 0.5], env="maze") / "info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"test_battle_won_mean": [0, 0, 0]}))
    write_sacred(tmp_path / "2", [0, 0, 0])
    runs = find_runs([tmp_path], print)
    assert [game.measure for game in group_runs(runs, (), print)] == ["mean_return", "win_rate"]
    measure = ReportSettings.parse({"measure": "Win-Rate"}).measure
    assert [game.measure for game in group_runs(runs, (), print, measure=measure)] == ["win_rate"] * 2
    with pytest.raises(UserError, match="logged no length; choose another --measure"):
        group_runs(runs, (), print, measure="mean_length")


def test_a_training_that_was_resumed_or_tested_is_one_run(tmp_path):
    for name, score in (("1", 0.1), ("2", 0.2)):
        printed = f"[INFO] my_main Saving models to results/models/qmix__{name}/10050\n"
        (write_sacred(tmp_path / name, [0, score]) / "cout.txt").write_text(printed)
    write_sacred(tmp_path / "3", [1, 1, 1], checkpoint_path="results/models/qmix__1", evaluate=True)
    later = write_sacred(tmp_path / "4", [], checkpoint_path="results/models/qmix__2/")
    info = {"test_battle_won_mean": [0.5, 0.9], "test_return_mean": [10, 18]}
    (later / "info.json").write_text(json.dumps(info | {f"{key}_T": [15_000, 25_000] for key in info}))
    (game,), warnings = grouped(tmp_path)
    curves = [run.columns["eval_win_rate"].tolist() for run in game.runs["qmix (PyMARL)"]]
    assert curves == [[0, 0.1], [0, 0.2, 0.5, 0.9]]
    assert "3 is left out: it only played a checkpoint" in warnings


def test_damaged_files_are_named_or_stood_in_for(tmp_path, monkeypatch):
    for name in ("torn", "spare"):
        (write_sacred(tmp_path / name, [0, 0, 1]) / "info.json").write_text("{")
    metrics = {"test_battle_won_mean": {"steps": STEPS, "values": [0, 0, 0.25]}}
    (tmp_path / "spare" / "metrics.json").write_text(json.dumps(metrics))
    write_sacred(tmp_path / "nan", [0, float("nan"), 1])
    (game,), warnings = grouped(tmp_path)
    assert game.scores("qmix (PyMARL)", "last").tolist() == [0.25]
    assert "torn/info.json is not valid JSON" in warnings
    assert "test_battle_won_mean in its info.json is not a curve of numbers" in warnings
    monkeypatch.setattr(sacred, "MAX_RESULTS_BYTES", 9)
    with pytest.raises(UserError, match="over the limit"):
        grouped(tmp_path / "nan")
