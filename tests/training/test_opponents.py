"""A run keeps its opponents, and all that is made from a run finds them."""

import json
import pickle
import shutil
import sys

import pytest

from parl_apps import api
from parl_apps.config import trust
from parl_apps.envs.opponents import networks
from parl_apps.errors import RunError, UserError
from parl_apps.experiments import sweep as sweeping
from parl_apps.policies import zoo
from parl_apps.policies.opponents import open_game
from parl_apps.runs.metrics import read_metrics
from parl_apps.runs.opponent_files import offered
from parl_apps.training.plan import Plan
from parl_apps.training.resume import resume
from parl_apps.training.train import train
from tests.policies.own_opponents import Moody
from tests.policies.test_opponents import game_against
from tests.short_runs import SHORT, what_was_learned

TINY = {"steps": 400, "envs_per_actor": 3, "test_steps": 200, "lr_anneal_steps": 400, "final_episodes": 12}


def as_a_new_process():
    networks.clear()
    offered.clear()


def team_in(folder, name="3m"):
    folder.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(zoo.team_file(f"zoo:{name}"), folder / "team.safetensors")


def kept_by(run):
    return sorted(path.name for path in run.glob("checkpoints/opponent-*"))


@pytest.fixture(scope="module")
def orphan(tmp_path_factory):
    """A run whose opponent's file is gone, and whose own folder has moved."""
    folder = tmp_path_factory.mktemp("orphan")
    team = team_in(folder)
    summary = train("qmix", output=folder / "old", opponent=[team, "random"], **SHORT["qmix"] | TINY)
    team.unlink()
    return (folder / "old").rename(folder / "run"), summary


@pytest.fixture(autouse=True)
def _fresh(orphan):
    as_a_new_process()


@pytest.mark.parametrize(("task", "actors"), [("qmix", 1), ("ppo", 0)])
def test_a_run_against_a_mix_resumes_bit_for_bit_whatever_became_of_its_files(task, actors, tmp_path):
    team = team_in(tmp_path)
    flags = SHORT[task] | TINY | {"opponent": [team, "random", "hard", Moody], "final_episodes": 1}
    train(task, output=tmp_path / "whole", **flags | {"actors": actors})
    train(task, output=tmp_path / "half", **flags | {"steps": 150})
    team_in(tmp_path, "8m")
    as_a_new_process()
    resume((tmp_path / "half").rename(tmp_path / "moved"), steps=400)
    assert what_was_learned(tmp_path / "moved") == what_was_learned(tmp_path / "whole")


def test_eval_plays_the_runs_own_opponents_and_the_metrics_score_each(orphan):
    run, summary = orphan
    assert api.evaluate(run, episodes=12) == summary["final"]
    assert api.evaluate(run, episodes=12, env="battle:3m") == summary["final"]
    assert api.evaluate(run, episodes=1, opponent="stock")["opponent"] == ["stock"]
    for row in read_metrics(run):
        counts = {name: n for name, n in row.items() if name.endswith("/episodes")}
        assert sum(counts.values()) == SHORT["qmix"]["test_episodes"]
        assert {name.split("/")[1] for name in counts} <= set(summary["final"]["opponent"])


def test_a_policy_that_left_its_run_acts_but_never_meets_another_opponent_unasked(orphan, tmp_path):
    alone = shutil.copy(orphan[0] / "checkpoints" / "best.safetensors", tmp_path)
    api.load_policy(alone)
    with pytest.raises(UserError, match=r"team.safetensors has changed or gone.* --opponent"):
        api.evaluate(alone, episodes=1)
    assert api.evaluate(alone, episodes=1, opponent="heuristic")["opponent"] == ["heuristic"]
    (kept,) = orphan[0].glob("checkpoints/opponent-*")
    (tmp_path / kept.name).write_bytes(kept.read_bytes()[:-1] + b"\1")
    with pytest.raises(UserError, match="is damaged"):
        api.evaluate(alone, episodes=1)


def test_new_runs_take_a_runs_opponents_with_its_game_and_store_no_chain(orphan, tmp_path, caplog):
    run = orphan[0]
    labels = orphan[1]["final"]["opponent"]
    assert Plan.new("qmix", run, {}).settings.opponent_labels == labels
    assert "the copy that was kept" in caplog.text
    as_a_new_process()
    assert Plan.new("qmix", None, {"init_from": run}).settings.opponent_labels == labels
    with pytest.raises(UserError, match="does not fit the other army of battle:8m"):
        Plan.new("qmix", run, {"env": "battle:8m"})
    as_a_new_process()
    flags = SHORT["qmix"] | {"steps": 50, "final_episodes": 1}
    summary = train("qmix", output=tmp_path / "next", init_from=run, opponent=run, **flags)
    assert summary["final"]["opponent"][0].startswith("run@")
    (kept,) = kept_by(tmp_path / "next")
    assert kept not in kept_by(run) and b"team" not in (tmp_path / "next/checkpoints" / kept).read_bytes()


def test_a_name_that_is_given_anew_is_read_anew(orphan, tmp_path):
    run, summary = orphan
    team = shutil.copy(run / "checkpoints" / "best.safetensors", run.with_name("team.safetensors"))
    try:
        (label,) = api.evaluate(run, opponent=team, episodes=1)["opponent"]
        assert label.startswith("team@") and label not in summary["final"]["opponent"]
        assert Plan.new("qmix", run, {"opponent": team}).settings.opponent_labels == [label]
    finally:
        team.unlink()


def test_settings_take_the_networks_along_to_an_actor(orphan):
    sent = pickle.dumps(Plan.new("qmix", orphan[0], {}).settings)
    as_a_new_process()
    assert len(open_game(pickle.loads(sent), 1).opponents) == 2


def test_a_certificate_keeps_its_opponents_and_may_be_one(orphan, tmp_path):
    flags = {"method": "gre", "m": 8, "sigma": 0.1, "actors": 0}
    certificate = api.certify(orphan[0], output=tmp_path / "proof", **flags)
    labels = orphan[1]["final"]["opponent"]
    assert all(
        label in certificate.statement and label in certificate.threat_model.covers for label in labels
    )
    as_a_new_process()
    assert api.evaluate(tmp_path / "proof", episodes=1)["opponent"] == labels
    assert api.evaluate(tmp_path / "proof", episodes=1, opponent="kite")["opponent"] == ["kite"]
    (noisy,) = open_game(game_against(tmp_path / "proof"), 1).opponents
    assert noisy.name.startswith("proof@") and noisy._policy.sigma == pytest.approx(0.1)


def test_a_stored_class_needs_trust_and_an_edit_of_it_stops_a_resume(tmp_path, monkeypatch):
    source = "from tests.policies.own_opponents import Idle\nclass Foe(Idle):\n    level = {}\n"
    (tmp_path / "foe_of_mine.py").write_text(source.format(1))
    monkeypatch.syspath_prepend(tmp_path)
    flags = SHORT["qmix"] | {"steps": 50, "test_episodes": 1, "final_episodes": 1}
    train("qmix", output=(run := tmp_path / "run"), opponent="python:foe_of_mine:Foe", **flags)
    (tmp_path / "foe_of_mine.py").write_text(source.format(22))
    with pytest.raises(UserError, match=r"foe_of_mine:Foe.* has changed"):
        resume(run, steps=500)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "stranger"))
    monkeypatch.setattr(trust, "_accepted", {})
    monkeypatch.delitem(sys.modules, "foe_of_mine")
    for call in (api.evaluate, resume, lambda run: Plan.new("qmix", run, {})):
        with pytest.raises(UserError, match="not trusted: 'python:foe_of_mine:Foe'"):
            call(run)
    api.evaluate(run, opponent="stock", episodes=1)
    api.evaluate("random", env="battle:3m", opponent=run, episodes=1)
    assert "foe_of_mine" not in sys.modules


@pytest.mark.parametrize(
    "members", [{"command": lambda self, battle: 1 / 0}, {"reset": lambda self: 1 / 0, "act": Moody.act}]
)
def test_an_opponent_s_exception_stops_a_run_at_once_with_one_line(members, tmp_path, caplog):
    with pytest.raises(RunError, match=r"^at step 1 of .*Broken.* raised ZeroDivisionError") as raised:
        train("qmix", output=tmp_path, opponent=type("Broken", (), members), **SHORT["qmix"] | TINY)
    assert "Traceback" not in str(raised.value) and "done again" not in caplog.text


def test_a_team_learns_against_a_script(tmp_path):
    flags = {"actors": 0, "steps": 25_000, "test_steps": 5000, "test_episodes": 8, "final_episodes": 32}
    summary = train("qmix", output=tmp_path / "run", opponent="focus-fire", **flags)
    assert read_metrics(tmp_path / "run")[0]["eval_win_rate"] == 0 and summary["final"]["win_rate"] > 0.5


def test_a_sweeps_cells_keep_their_opponents(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(sweeping, "train_all", lambda jobs, *_: [resume(job.run.path) for job in jobs] and {})
    monkeypatch.setattr(sweeping, "_write_report", lambda *_: None)
    team = team_in(tmp_path / "a" / "seed-0")
    settings = SHORT["qmix"] | {"steps": 50, "test_episodes": 1, "final_episodes": 1}
    settings["opponent"] = [["a/seed-0/team.safetensors", "kite"], "stock"]
    (plan := tmp_path / "plan.yaml").write_text(
        f"algorithms: [qmix]\ngames: [battle:3m]\nsettings: {json.dumps(settings)}"
    )
    first = api.sweep(plan, tmp_path / "out")["runs"]
    assert [len(run["final"]["opponent"]) for run in first] == [2, 1]
    team.unlink()
    as_a_new_process()
    more = api.sweep(plan, tmp_path / "out", seeds=[1])["runs"]
    assert [run["final"]["game"] for run in more] == [run["final"]["game"] for run in first]
    assert "the copy that was kept" in caplog.text
