"""Sweeps. Each run is a process that loads Paddle, so most tests train in this one."""

import json
import os
import shutil
import signal
import sys
import threading
from pathlib import Path

import pytest

from parl_apps import api
from parl_apps.config import presets, trust
from parl_apps.config.presets import shipped_sweeps
from parl_apps.experiments import schedule
from parl_apps.experiments import sweep as sweeping
from parl_apps.experiments.sweep_file import read_sweep
from parl_apps.runs.checkpoints import has_checkpoint
from parl_apps.runs.folder import RunFolder, read_config
from parl_apps.runs.migrations import as_the_sweep_meant, current_sweep
from parl_apps.training.resume import resume
from parl_apps.training.train import train
from tests.report.made_up_runs import grouped, read_csv
from tests.short_runs import SHORT, what_was_learned

TINY = SHORT["dqn"] | {"steps": 300}
SHARED = f"games: [paddle]\nsettings: {json.dumps({k: v for k, v in TINY.items() if k != 'env'})}\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("PARL_APPS_LOGS", str(tmp_path / "logs"))

    def write(text):
        (tmp_path / "plan.yaml").write_text(text)
        return tmp_path / "plan.yaml"

    return write


def test_another_projects_file_is_accounted_for_once(write, tmp_path, caplog):
    (tmp_path / "theirs.yaml").write_text("t_max: 5")
    with caplog.at_level("INFO", "parl_apps"):
        api.sweep(write("algorithms: [theirs.yaml]\ngames: [battle:3m, battle:8m]"), check=True)
    assert caplog.text.count("theirs.yaml, read as") == 1


def test_a_file_is_multiplied_out(write, tmp_path):
    (tmp_path / "theirs.yaml").write_text("t_max: 5")
    cells, seeds = read_sweep(
        write("""
Algorithms:
  - vdn
  - Ours: {task: qmix, lr: 0.1}
  - theirs.yaml
  - Wide DQN: {task: dqn, hidden-sizes: [8, 8], lr: 0.1}
  - Own: {task: qmix-pymarl2, lr: 0.1}
games: [battle:3m, {env: battle:8m, reward_sparse: true, gamma: 0.5}]
settings: {lr: [1e-3, 5e-4], gamma: 0.9}
seeds: 3-5
""")
    )
    assert seeds == [3, 4, 5]
    assert [cell.label for cell in cells if cell.flags["env"] == "battle:3m"] == [
        *(
            "VDN lr=1e-3",
            "VDN lr=5e-4",
            "Ours",
            "theirs.yaml lr=1e-3",
            "theirs.yaml lr=5e-4",
            "Wide DQN",
            "Own",
        )
    ]
    assert [cells[i].label_for("Mine") for i in (0, 4, 10)] == ["Mine lr=1e-3", "Ours", "Wide DQN"]
    assert str(cells[3].folder) == "battle-8m-reward_sparse=true/VDN-lr=5e-4"
    assert cells[3].flags.items() >= {"mixer": "vdn", "lr": "5e-4", "gamma": "0.5"}.items()
    assert (cells[6].task, cells[6].config) == ("qmix", tmp_path / "theirs.yaml")
    assert (cells[-1].task, cells[-1].config.stem) == ("qmix", "qmix-pymarl2")


@pytest.mark.parametrize("name", shipped_sweeps())
def test_shipped_sweeps_are_read(name):
    assert read_sweep(shipped_sweeps()[name])[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("algorithms: [qmix]\ngame: [battle:3m]", "did you mean 'games'"),
        ("algorithms: [qmxi]\ngames: [battle:3m]", "did you mean 'qmix'"),
        ("algorithms: [qmix]\ngames: [battle:3m, battle:2s3x]", "QMIX on battle:2s3x"),
        ("algorithms: [qmix, ddpg]\ngames: [battle:3m]", "DDPG on battle:3m: ddpg cannot play"),
        ("algorithms: [dqn]\ngames: [paddle]\nsettings: {lr: [1, -1]}", "DQN lr=-1 on paddle"),
        ("algorithms: [vdn]\ngames: [battle:3m]\nsettings: {qplex_heads: 2}", "qplex_heads, .* in no cell"),
        ("algorithms: [dqn]\ngames: [paddle]\nsettings: {gama: 1}", "did you mean 'gamma'"),
        ("algorithms: {dqn: {b: 8}}\ngames: [paddle]\nsettings: {batch_size: 4}", "it is overridden"),
        ("algorithms: [dqn, DQN]\ngames: [paddle]", "share the folder"),
        ("algorithms: [dqn]\ngames: [paddle]\nseeds: 3", "a count or a seed"),
        ("algorithms: [dqn]\ngames: [paddle]\nsettings: {seed: [1, 2]}", "belongs under `seeds:`"),
        ("algorithms: [dqn]\ngames:\n  - battle: 3m", "with no space"),
        (f"algorithms: dqn\ngames: paddle\nseeds: 0-999\nsettings: {{lr: {[*range(1, 12)]}}}", "10,000 runs"),
    ],
)
def test_every_cell_is_checked_before_any_begins(write, tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(sweeping, "train_all", lambda *_: pytest.fail("the sweep began"))
    with pytest.raises(api.UserError, match=message):
        api.sweep(write(text))
    assert not (tmp_path / "logs").exists()


class InThisProcess:
    """Stands in for a run's process. The learning rate 0.5 fails."""

    began: list

    def __init__(self, folder, name, orders):
        self.began.append(name)
        self._failure = "it broke" if "0.5" in name else None
        if not self._failure:
            resume(folder, **schedule.cloudpickle.loads(orders)[1])

    def __getattr__(self, name):
        return lambda: {"has_ended": True, "rows": [], "new_words": "", "failure": self._failure}.get(name)


def test_only_what_is_unfinished_is_trained_and_a_failure_is_named(write, tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "RunProcess", InThisProcess)
    monkeypatch.setattr(InThisProcess, "began", began := [], raising=False)
    monkeypatch.setattr(sweeping, "report_files", lambda runs, _: {f"{len(runs)}.csv": b""})
    folder, notes = tmp_path / "logs" / "sweep-plan", []
    with pytest.raises(api.RunError, match=r"1 of 2 runs failed:\n  paddle/DQN-lr=0.5/seed-0: it broke"):
        api.sweep(write(SHARED + "algorithms: {dqn: {lr: [0.5, 0.01]}}"))
    (folder / "report" / "mine.txt").touch()

    began.clear()
    plan = write(SHARED + "algorithms: {dqn: {lr: [0.02, 0.01, 0.03]}}")
    assert len(api.sweep(plan, check=True)["unfinished"]) == 2
    result = api.sweep(plan, progress=lambda *told: notes.append(told[2]))
    assert began == ["paddle/DQN-lr=0.02/seed-0", "paddle/DQN-lr=0.03/seed-0"]
    assert (len(result["runs"]), notes[-1]) == (3, "2 of 2 done, 0 running")
    assert sorted(path.name for path in (folder / "report").iterdir()) == ["3.csv", "mine.txt"]

    plan = write(SHARED + "algorithms: {dqn: {lr: [0.01]}}")
    assert api.sweep(plan, steps=400)["runs"][0]["env_steps"] >= 400
    with pytest.raises(api.UserError, match="trained with steps: 400, but the sweep now gives 300"):
        api.sweep(plan)
    with pytest.raises(api.UserError, match="never overwritten"):
        api.sweep(plan, tmp_path)


def ship_only(name, path, monkeypatch):
    """The published presets stay, since a run's label is found from them."""
    published = {
        each: presets.shipped_presets()[each] for each in ("qmix-pymarl", "qmix-pymarl2", "qmix-qplex")
    }
    monkeypatch.setattr(presets, "shipped_presets", lambda: published | {name: path})


def test_a_sweep_keeps_the_presets_that_it_began_with_but_follows_its_file(write, tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "RunProcess", InThisProcess)
    monkeypatch.setattr(InThisProcess, "began", began := [], raising=False)
    monkeypatch.setattr(sweeping, "report_files", lambda runs, _: {})
    preset = tmp_path / "dqn-paddle.yaml"
    ship_only(preset.stem, preset, monkeypatch)
    preset.write_text("gamma: 0.5")
    plan = write(SHARED + "algorithms: {dqn: {lr: 0.01}}")
    api.sweep(plan)
    preset.write_text("gamma: 0.25")
    runs = api.sweep(plan, seeds=[0, 1])["runs"]
    assert began == ["paddle/DQN/seed-0", "paddle/DQN/seed-1"]
    assert "gamma: 0.5\n" in Path(runs[1]["run"], "config.yaml").read_text()
    with pytest.raises(api.UserError, match=r"trained with lr: 0\.01, but the sweep now gives 0\.0005"):
        api.sweep(write(SHARED + "algorithms: [dqn]"))


@pytest.fixture
def here(monkeypatch):
    monkeypatch.setattr(schedule, "RunProcess", InThisProcess)
    monkeypatch.setattr(InThisProcess, "began", [], raising=False)
    monkeypatch.setattr(sweeping, "report_files", lambda runs, _: {})
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_labels_and_shared_settings_are_true(write):
    text = "algorithms: [{A: {task: qmix, env_steps_per_update: 9}}, vdn, mappo]\ngames: [battle:3m]\n"
    plan = write(text + "settings: {episodes_per_update: 7, steps: [10, 20]}")
    assert [cell.flags.get("episodes_per_update") for cell in read_sweep(plan)[0][::2]] == [None, "7", None]
    with pytest.raises(api.UserError, match="--steps would override the steps in its label"):
        api.sweep(plan, steps=5)
    cells = read_sweep(write(f"algorithms: {{{'我' * 100}: dqn, {'我' * 101}: dqn}}\ngames: paddle"))[0]
    assert [len(cell.folder.name.encode()) for cell in cells] == [189, 189]


GAME = """
import gymnasium, numpy
from sweep_prices import PAY
class Game(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1), gymnasium.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return numpy.zeros(1, "f"), {}
    def step(self, action):
        return numpy.zeros(1, "f"), PAY, True, False, {}
"""


def test_an_edit_of_code_beside_the_file_is_not_mixed_in_unasked(write, tmp_path, here):
    (tmp_path / "sweep_game.py").write_text(GAME)
    (prices := tmp_path / "sweep_prices.py").write_text("PAY = 1.0")
    plan = write(SHARED.replace("paddle", "python:sweep_game:Game") + "algorithms: [dqn]")
    run = api.sweep(plan, device="cpu")["runs"][0]["run"]
    prices.write_bytes(b"# what a step pays\r\nPAY = 1.00\r\n")
    assert api.sweep(plan, check=True)["unfinished"] == []
    prices.write_text("PAY = 100.0")
    for go_on in (lambda: api.sweep(plan, seeds=[1]), lambda: resume(run, steps=400)):
        with pytest.raises(api.UserError, match=r"code of sweep_game:Game.* --allow-code-change"):
            go_on()
    api.sweep(plan, steps=400, allow_code_change=True)
    assert len(read_config(Path(run, "config.yaml"))[1]["facts"]["code"]["env"]) == 2


def test_a_diverged_run_is_stored_as_that_and_not_trained_again(write, tmp_path, here, monkeypatch):
    def train_all(jobs, *_):
        with pytest.raises(api.RunError, match="not finite"):
            resume(jobs[0].run.path)
        return {}

    monkeypatch.setattr(sweeping, "train_all", train_all)
    plan = write(SHARED + "algorithms: {dqn: {lr: 1e30}}")
    with pytest.raises(api.RunError, match="seed-0: it diverged"):
        api.sweep(plan)
    assert api.sweep(plan, check=True)["unfinished"] == []
    assert grouped(tmp_path / "logs")[0][0].diverged == {"DQN": 1}


def test_a_sweep_grows_and_finds_its_runs_after_its_map_has_moved(tmp_path, here, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old").mkdir()
    Path("old/duel.yaml").write_text(
        "limit: 9\nallies: [{unit: marine, count: 2, at: [9, 9]}]\nenemies: [{unit: marine, at: [12, 9]}]"
    )
    Path("span.yaml").write_text("lr_anneal_steps: 100")
    ship_only("qmix-battle", tmp_path / "span.yaml", monkeypatch)
    settings = "{steps: 100, envs_per_actor: 2, test_episodes: 1, final_episodes: 1}"
    Path("old/plan.yaml").write_text(f"algorithms: [vdn]\ngames: [battle:duel.yaml]\nsettings: {settings}")
    api.sweep("old/plan.yaml", "out")
    Path("old").rename("new")
    assert api.sweep("new/plan.yaml", "out", check=True)["unfinished"] == []
    Path("out/battle-duel.yaml").rename("out/battle-old-duel.yaml")
    api.sweep("new/plan.yaml", "out", steps=200)
    assert InThisProcess.began == ["battle-duel.yaml/VDN/seed-0", "battle-old-duel.yaml/VDN/seed-0"]
    assert api.sweep("new/plan.yaml", "out", steps=200, check=True)["unfinished"] == []


def test_a_sweep_of_version_1_keeps_what_its_words_meant(tmp_path):
    wanted, begun = {"mixer": "qplex", "sides": ()}, {"mixer": "qplex-exp", "sides": ("team",)}
    for version, kept in ((1, begun), (2, {})):
        record = current_sweep({"format_version": version}, tmp_path)
        assert as_the_sweep_meant(current_sweep(record, tmp_path), {}, wanted, begun) == kept


def test_a_run_outlives_its_machine_and_comes_home_as_if_trained_here(write, tmp_path):
    key, run = tmp_path / "key", tmp_path / "logs" / "sweep-plan" / "paddle" / "Mine" / "seed-0"
    master = api.start_cluster(port=0, slots=0, key_file=key, foreground=True)
    machines = [api.join_cluster(master.address, 1, key, foreground=True)]

    is_over = threading.Event()

    def replace_the_machine():
        while not has_checkpoint(run / "checkpoints"):
            if is_over.wait(0.01):
                return
        os.kill(machines[0].pid, signal.SIGKILL)
        machines.append((run / "summary.json").exists())
        api.join_cluster(master.address, 1, key, foreground=True)

    threading.Thread(target=replace_the_machine, daemon=True).start()
    try:
        plan = write(SHARED + "algorithms: {Mine: dqn}")
        result = api.sweep(plan, cluster=master.address, key_file=key)
    finally:
        is_over.set()
        api.stop_cluster(master.address, key)
    assert machines[1] is False, "the run ended before its machine was lost"
    train("dqn", output=tmp_path / "here", **TINY)
    assert what_was_learned(run) == what_was_learned(tmp_path / "here")
    assert (run / "curves.png").exists()
    assert read_csv(run.parents[2] / "report" / "runs.csv")[0]["algorithm"] == "Mine"
    assert result["runs"][0]["run"] == str(run)


def test_a_cell_keeps_the_sides_that_it_began_with(write, tmp_path):
    file = write("algorithms: [ppo]\ngames: ['python:tests.envs.adapters.conventional_games:Duo']")
    (cell,), _ = read_sweep(file)
    run = RunFolder(tmp_path / cell.folder / "seed-0")
    run.path.mkdir(parents=True)
    settings = sweeping._plan(cell, {}, tmp_path, {"chosen": {}, "first_version": 3}).settings
    assert settings.sides == ()
    run.write_config("ppo", settings.model_dump(mode="json") | {"sides": ["a", "b"]})
    with trust.trusting(True):
        plan = sweeping._plan(cell, {}, tmp_path, {"chosen": {}, "first_version": 3})
    assert plan.spec.side_N == ("a", "b")


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_sweep_has_nothing_left_to_train_though_its_preset_has_changed(version, tmp_path):
    stored = Path(__file__).with_name(f"format-{version}")
    folder = shutil.copytree(stored, tmp_path / "sweep")
    (summary,) = api.sweep(stored.with_name("stored-plan.yaml"), output=folder)["runs"]
    assert summary["final"] == json.loads((stored / "paddle/DQN/seed-0/summary.json").read_text())["final"]
    assert what_was_learned(folder / "paddle/DQN/seed-0") == what_was_learned(stored / "paddle/DQN/seed-0")
