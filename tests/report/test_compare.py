import json
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from parl_apps.cli.main import main
from parl_apps.errors import UserError
from parl_apps.policies.evaluate import evaluate
from parl_apps.report import compare, tables
from parl_apps.report.certify import certify
from parl_apps.report.compare import report
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.training.train import train
from tests.report.made_up_runs import grouped, read_csv, write_diverged, write_run, write_seeds
from tests.short_runs import REPOSITORY, SHORT


class ParsedPage(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.text, self.tags, self.addresses = "", set(), []
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    root = tmp_path_factory.mktemp("compared")
    write_seeds(root / "qmix", [0.6, 0.7, 0.8, 1.0], env="smac:3m")
    write_seeds(root / "vdn", [0.65], env="smac:3m", mixer="vdn")
    write_diverged(root / "lost", env="smac:3m", seed=9)
    write_run(root / "iql", 0.1, env="smac:3m", mixer="none", finished=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compare, "open_policy", lambda *_: pytest.fail("a real game was opened unasked"))
        return report(root, root / "report")


def test_tables_hold_the_figures_known_on_paper(compared):
    qmix, vdn, iql = read_csv(compared / "scores.csv")
    assert (qmix["runs"], qmix["mean"], qmix["iqm"]) == ("4", "0.775", "0.75")
    assert (vdn["runs"], vdn["iqm"], vdn["iqm_low"], vdn["mean_low"]) == ("1", "0.65", "", "")
    assert (iql["runs"], iql["mean"]) == ("0", "")
    (chance,) = read_csv(compared / "improvement.csv")
    assert (chance["algorithm"], chance["beats"], chance["probability"]) == (
        "QMIX (tuned)",
        "VDN (tuned)",
        "0.75",
    )
    means = {
        (row["algorithm"], row["axis"], row["x"]): row["mean"] for row in read_csv(compared / "curves.csv")
    }
    assert (
        means["QMIX (tuned)", "env_steps", "100"] == means["QMIX (tuned)", "wall_seconds", "10"] == "0.3875"
    )
    assert [row["state"] for row in read_csv(compared / "runs.csv")] == ["finished"] * 4 + [
        "diverged",
        "finished",
        "unfinished",
    ]
    assert list(json.loads((compared / "marl-eval-smac.json").read_text())["smac"]["3m"]) == [
        "QMIX (tuned) [1 of 5 diverged]",
        "VDN (tuned)",
    ]


def test_a_diverged_run_is_counted_in_every_table(compared):
    for name in ("scores", "improvement", "curves"):
        assert read_csv(compared / f"{name}.csv")[0]["diverged"] == "1"
    for policy in ("best", "last"):
        assert read_csv(compared / f"{policy}-policy.csv")[0]["QMIX (tuned) diverged"] == "1"
    assert read_csv(compared / "runs.csv")[4]["steps"] == "250"
    assert all("diverged" in path.read_text() for path in compared.glob("*.tex"))
    assert "; 1 of 5 diverged" in (compared / "last-policy.tex").read_text()


def test_an_algorithm_whose_runs_all_diverged_keeps_its_row(tmp_path):
    write_diverged(tmp_path / "lost", task="dqn")
    (game,), _ = grouped(tmp_path)
    assert tables.games_by_algorithms([game], "last")[0]["DQN"].tolist() == ["1 of 1 diverged"]
    assert tables.of_policy(tables.scores(game), "best")["diverged"].tolist() == [1]


def test_a_diverged_run_stays_with_seeds_that_were_trained_further(tmp_path):
    write_diverged(tmp_path / "lost", task="dqn", training_steps=300)
    write_run(tmp_path / "on", 1, task="dqn", training_steps=900, seed=1, facts={"stretches": [300]})
    (game,), _ = grouped(tmp_path)
    assert (list(game.counted), game.diverged) == (["DQN"], {"DQN": 1})


def test_a_report_that_cannot_be_written_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(compare, "report_files", lambda *_: {"a.csv": b"", "x" * 300: b""})
    with pytest.raises(OSError, match="too long"):
        report(tmp_path, tmp_path / "report")
    assert not list(tmp_path.iterdir())


def test_figures_are_fit_for_print(compared):
    for name in ("median", "steps", "time", "iqm", "improvement"):
        with Image.open(compared / f"smac-3m-{name}.png") as image:
            assert image.width == 1020
            in_colour = np.ptp(np.asarray(image.convert("RGB")), axis=2).max() > 50
        assert in_colour == (name != "improvement")  # against one run there is no interval to shade
        pdf = (compared / f"smac-3m-{name}.pdf").read_bytes()
        assert b"/FontFile2" in pdf
        assert b"/Type3" not in pdf


def test_the_page_stands_alone_and_is_frank(compared):
    page = ParsedPage(compared)
    assert sum(address.startswith("data:image/png") for address in page.addresses) == 5
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    for words in ("Title of smac:3m", "are unfinished", "proves no ranking", "`--baselines all` plays them"):
        assert words in page.text


def test_names_stay_text_and_an_unfinished_run_is_enough(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PARL_APPS_LOGS", "logs")
    name, env = "=1+1 <b>old & new", r"battle:/maps/<i>$\cost$.yaml"
    write_run(tmp_path / name, 0.5, env=env, finished=False)
    folder = report(name)
    page = ParsedPage(folder)
    assert folder.parent.name == "logs"
    assert name in page.text
    assert f"{env} has no random baseline" in page.text
    assert not page.tags & {"b", "i"}
    assert read_csv(folder / "runs.csv")[0]["run"] == f"'{name}"


def test_a_label_as_a_heading_stays_text_and_a_negative_score_stays_a_number(tmp_path):
    labels = ["game", "=A1{0}"]
    for place in range(2):
        write_seeds(tmp_path / str(place), [-1, -3], task="dqn")
    folder = report([tmp_path / "0", tmp_path / "1"], tmp_path / "report", labels=labels, baselines="none")
    assert (folder / "last-policy.csv").read_text().splitlines() == [
        "game,measure,game,game q1,game q3,'=A1{0},'=A1{0} q1,'=A1{0} q3",
        "paddle,mean_return,-2,-2.5,-1.5,-2,-2.5,-1.5",
    ]
    assert r"game & measure & game & =A1\{0\} \\" in (folder / "last-policy.tex").read_text()


def test_games_of_one_family_get_an_aggregate(tmp_path):
    write_seeds(tmp_path / "a", [0.2, 0.4], env="battle:/one/map.yaml")
    write_seeds(tmp_path / "b", [0.6, 1.0], env="battle:/other/map.yaml")
    folder = report([tmp_path / "a", tmp_path / "b"], tmp_path / "report", baselines="none")
    (row,) = read_csv(folder / "aggregates.csv")
    assert (row["game"], row["runs"], row["iqm"]) == ("battle", "4", "0.5")
    assert len(list(folder.glob("*-steps.pdf"))) == 2


def test_a_real_run_with_its_baselines_and_certificate(tmp_path, capsys):
    game = {"env": "paddle", "max_episode_steps": SHORT["dqn"]["max_episode_steps"]}
    summary = train("dqn", output=tmp_path / "trained", **SHORT["dqn"] | {"steps": 300})
    certificate = certify(tmp_path / "trained", output=tmp_path / "proof", method="loact", m=100, horizon=3)
    run = RunFolder(tmp_path / "moved")
    shutil.move(tmp_path / "trained", run.path)

    assert main(["report", str(tmp_path), "--output", str(tmp_path / "report")]) == 0
    means = {row["algorithm"]: float(row["mean"]) for row in read_csv(tmp_path / "report" / "scores.csv")}
    baselines = {name: evaluate(name, episodes=4, **game) for name in ("random", "heuristic")}
    expected = {"DQN": summary["final"], **baselines}
    assert means == pytest.approx({name: result[summary["headline"]] for name, result in expected.items()})
    assert "heuristic" in capsys.readouterr().out
    rows = read_csv(tmp_path / "report" / "certificates.csv")
    assert [row["certified"] for row in rows] == [result.statement for result in certificate.results]
    assert (rows[0]["run"], rows[0]["policy"]) == (str(run.path), "best")

    policy = PolicyFile.read(run.best_policy)
    for path in (run.best_policy, run.latest_policy):
        PolicyFile("dqn", policy.settings, 0, {k: v + 1 for k, v in policy.weights.items()}).write(path)
    (trained_further,), warnings = grouped(tmp_path)
    assert trained_further.runs["DQN"][0].certificates == []
    assert "none of these runs holds the weights" in warnings and "config.yaml" not in warnings


def test_mistakes_are_named_and_write_nothing(tmp_path):
    write_run(tmp_path / "run", 0.5)
    write_run(tmp_path / "new", 0.5, steps=(), finished=False)
    (tmp_path / "empty").mkdir()
    before = sorted(tmp_path.rglob("*"))
    for source, output, message in (
        ("run", "run", "never overwritten"),
        ("absent", "out", "is not a folder"),
        ("empty", "out", "holds no run"),
        ("new", "out", "has not been evaluated yet"),
    ):
        with pytest.raises(UserError, match=message):
            report(tmp_path / source, tmp_path / output)
    assert sorted(tmp_path.rglob("*")) == before


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "parl_apps", "report", "--help"]
    result = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--baselines" in result.stdout
    assert "pydantic" in loaded
    assert not loaded & {"matplotlib", "pandas", "jinja2", "scipy", "numba", "paddle"}
