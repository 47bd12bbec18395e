import errno
import itertools
import os
import signal

import numpy as np
import pytest
from gymnasium.spaces import Box

from parl_apps.errors import RunError, UserError
from parl_apps.policies.evaluate import evaluate
from parl_apps.runs.checkpoints import find_checkpoint
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.metrics import BOARD_FILE, read_metrics
from parl_apps.training import loop
from parl_apps.training.launch import Launch
from parl_apps.training.plan import Plan
from parl_apps.training.resume import resume
from parl_apps.training.scoreboard import Scoreboard
from parl_apps.training.train import train
from tests.short_runs import SHORT, what_was_learned
from tests.training.small_games import Sign

every_task = pytest.mark.parametrize("task", SHORT)


class Killed(BaseException):
    """Like SIGKILL, it gives the run no chance to save."""


@pytest.fixture(scope="module")
def left_alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("left_alone")

    def learned(task):
        if not (folder / task).exists():
            train(task, output=folder / task, **SHORT[task])
        return what_was_learned(folder / task)

    return learned


def at_update(monkeypatch, number, action):
    add_update, count = Scoreboard.add_update, itertools.count(1)

    def counted(self, metrics):
        add_update(self, metrics)
        if next(count) == number:
            action()

    monkeypatch.setattr(Scoreboard, "add_update", counted)


def save_once_more(monkeypatch, after_updates):
    run = loop.Loop.run

    def remembering(self, *arguments):
        at_update(monkeypatch, after_updates, self._save)
        run(self, *arguments)

    monkeypatch.setattr(loop.Loop, "run", remembering)


def kill():
    raise Killed


@every_task
def test_the_config_of_a_run_repeats_it_and_another_seed_does_not(task, tmp_path, left_alone):
    train(task, output=tmp_path / "other", **SHORT[task], seed=1)
    train(task, output=tmp_path / "same", config=tmp_path / "other" / "config.yaml", seed=0)
    assert what_was_learned(tmp_path / "same") == left_alone(task)
    assert what_was_learned(tmp_path / "other")[0] != left_alone(task)[0]


@every_task
@pytest.mark.parametrize("saved_after", [None, 33])
def test_a_killed_run_resumes_to_the_same_bits(task, saved_after, tmp_path, left_alone):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        save_once_more(patch, saved_after)
        at_update(patch, 55, kill)
        train(task, output=tmp_path, **SHORT[task])
    for name in ("metrics.jsonl", "episodes.csv", BOARD_FILE):
        with (tmp_path / name).open("ab") as file:
            file.write(b'{"torn')
    resume(tmp_path)
    assert what_was_learned(tmp_path) == left_alone(task)

    from visualdl import LogReader

    curve = LogReader(file_path=str(tmp_path / BOARD_FILE)).get_data("scalar", "eval_reward")
    assert [point.id for point in curve] == [row["env_steps"] for row in read_metrics(tmp_path)]


@every_task
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_every_update_made(task, stop, tmp_path, left_alone, caplog):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_update(patch, 22, lambda: os.kill(os.getpid(), stop))
        train(task, output=tmp_path, **SHORT[task])
    assert find_checkpoint(tmp_path / "checkpoints")[0]["run"]["updates"] == 22
    assert f"resume {tmp_path}" in caplog.text
    resume(tmp_path)
    assert what_was_learned(tmp_path) == left_alone(task)


@every_task
def test_an_extended_run_equals_one_that_was_always_that_long(task, tmp_path, left_alone):
    train(task, output=tmp_path, **SHORT[task] | {"steps": 700})
    with pytest.raises(UserError, match="new total"):
        resume(tmp_path, steps=500)
    assert resume(tmp_path)["env_steps"] < 1000
    resume(tmp_path, steps="1.2e3")
    assert what_was_learned(tmp_path) == left_alone(task)


def test_a_full_disk_stops_the_run_and_loses_nothing(tmp_path, left_alone):
    def disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.MonkeyPatch.context() as patch, pytest.raises(RunError, match=r"No space left.*\n.*resume"):
        save_once_more(patch, 20)
        at_update(patch, 30, lambda: patch.setattr(os, "fsync", disk_full))
        train("dqn", output=tmp_path, **SHORT["dqn"])
    assert not list(tmp_path.rglob("*.partial"))
    resume(tmp_path)
    assert what_was_learned(tmp_path) == left_alone("dqn")


@every_task
def test_a_diverging_run_stops_and_keeps_a_finite_checkpoint(task, tmp_path):
    with pytest.raises(RunError, match="not finite"):
        train(task, output=tmp_path, **SHORT[task], lr=1e38)
    with np.load(max((tmp_path / "checkpoints").glob("state-*"))) as arrays:
        assert all(np.isfinite(array).all() for array in arrays.values())


def test_a_second_process_on_the_same_folder_is_refused(tmp_path):
    train("dqn", output=tmp_path, **SHORT["dqn"] | {"steps": 100})
    with RunFolder(tmp_path).locked(), pytest.raises(UserError, match="another process"):
        resume(tmp_path, steps=999)


@pytest.mark.parametrize(
    ("harm", "options", "message"),
    [
        (lambda run: [path.unlink() for path in run.glob("checkpoints/state-*")], {}, "--init-from"),
        (lambda run: edit(run / "config.yaml", "batch_size: 8", "batch_size: 9"), {}, "batch_size: 9, but"),
        (lambda run: (run / "notes").symlink_to(run / "config.yaml"), {}, "is a link"),
        (
            lambda run: (run / "summary.json").write_text("{"),
            {},
            "summary.json is not valid JSON.*`resume` writes it again",
        ),
        (lambda run: None, {"launch": Launch(cluster="127.0.0.1:1")}, "--cluster would go unused"),
    ],
    ids=["checkpoints deleted", "settings edited", "link", "summary damaged", "wrong flag"],
)
def test_a_refused_extension_leaves_the_run_as_it_was(tmp_path, harm, options, message):
    train("dqn", output=tmp_path, **SHORT["dqn"] | {"steps": 100})
    harm(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(UserError, match=message):
        resume(tmp_path, steps=999, **options)
    assert contents(tmp_path) == before


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def contents(run):
    return {path: path.read_bytes() for path in run.rglob("*.*")}


DUEL = "allies: [{unit: marine, count: 2, at: [9, 16]}]\nenemies: [{unit: marine, count: 1, at: [14, 16]}]\n"


def test_a_run_keeps_the_map_that_it_began_with(tmp_path, caplog):
    (file := tmp_path / "duel.yaml").write_text(DUEL)
    settings = SHORT["qmix"] | {"env": f"battle:{file}"}
    whole = train("qmix", output=tmp_path / "whole", **settings | {"steps": 400})
    train("qmix", output=tmp_path / "run", **settings | {"steps": 200})
    edit(file, "count: 1", "count: 3")
    resume(tmp_path / "run", steps=400)
    assert "duel.yaml has changed" in caplog.text
    assert what_was_learned(tmp_path / "run") == what_was_learned(tmp_path / "whole")
    with pytest.raises(UserError, match="does not fit"):  # named anew, it is read anew
        evaluate(tmp_path / "run", env=f"battle:{file}")
    again = Plan.new("qmix", tmp_path / "run" / "config.yaml", {"env": f"battle:{file}"})
    assert again.settings.facts.map_content["enemies"][0]["count"] == "3"
    file.unlink()
    assert evaluate(tmp_path / "run", episodes=4) == whole["final"]


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("observation_space", Box(-1, 1, (2,)), UserError, "no longer fits.*Sign has changed"),
        ("step", lambda self, action: 1 / 0, RunError, "ZeroDivisionError"),
    ],
)
def test_a_game_that_has_changed_since_leaves_the_run_whole(
    tmp_path, monkeypatch, name, value, error, message
):
    train("dqn", output=tmp_path, env=Sign, **SHORT["dqn"] | {"steps": 100})
    before = contents(tmp_path)
    monkeypatch.setattr(Sign, name, value)
    monkeypatch.setattr(Sign, "reset", lambda self, seed, options=None: (self.observation_space.low, {}))
    with pytest.raises(error, match=message):
        resume(tmp_path, steps=999)
    assert contents(tmp_path) == before


def test_a_run_that_is_moved_stops_and_goes_on_at_its_new_path(tmp_path, left_alone):
    def move(row):
        (tmp_path / "run").rename(tmp_path / "moved")
        (tmp_path / "run").mkdir()  # someone else's from now on

    with pytest.raises(RunError, match=r"was moved or deleted during training.*`resume` on its new path"):
        train("dqn", output=tmp_path / "run", launch=Launch(callback=move), **SHORT["dqn"])
    assert not list((tmp_path / "run").iterdir())
    resume(tmp_path / "moved")
    assert what_was_learned(tmp_path / "moved") == left_alone("dqn")


def test_a_callback_gets_each_row_once_and_loses_nothing_by_raising(tmp_path, left_alone):
    rows = []

    def give_up_at_the_third(row):
        rows.append(row)
        if len(rows) == 3:
            raise ZeroDivisionError

    launch = Launch(callback=give_up_at_the_third)
    with pytest.raises(ZeroDivisionError):
        train("dqn", output=tmp_path, launch=launch, **SHORT["dqn"])
    resume(tmp_path, launch=launch)
    assert rows == read_metrics(tmp_path)
    assert what_was_learned(tmp_path) == left_alone("dqn")


def test_the_way_to_go_on_keeps_a_gpu_run_on_the_gpu(tmp_path):
    assert Launch().how_to_go_on(tmp_path, {}, device="gpu").endswith(f"resume {tmp_path} --device gpu")
