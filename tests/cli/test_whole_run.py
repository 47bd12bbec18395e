import json
import re
import signal
import time

import psutil
import pytest
from PIL import Image

from parl_apps.cli.main import main
from parl_apps.runs.metrics import read_metrics
from parl_apps.training.resume import resume
from parl_apps.training.train import train
from tests.short_runs import SHORT, flags, start, what_was_learned

PARL_EXAMPLE_SCALARS = {"train_loss", "train_td_error", "eval_reward", "eval_steps", "eval_win_rate"}
PARL_EXAMPLE_SCALARS |= {"exploration", "replay_buffer_size", "target_update_count"}


def wait_for_rows(command, folder, count):
    deadline = time.monotonic() + 240
    while len(read_metrics(folder)) < count:
        assert command.poll() is None, command.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return psutil.Process(command.pid).children(recursive=True)


def assert_all_end(processes):
    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 2
    while left := [process for process in processes if alive(process)]:
        assert time.monotonic() < deadline, left
        time.sleep(0.05)


def test_the_default_command_on_xparl_leaves_a_whole_folder_and_learns_as_in_process(tmp_path, capsys):
    folder = tmp_path / "a [red] run"
    command = start([*flags("qmix", actors=1), "--output", folder])
    out, error = command.communicate(timeout=300)
    assert (command.returncode, error) == (0, "")
    assert "not StarCraft II" in out and "--env smac:" in out and str(folder) in out and "\x1b" not in out
    assert re.search(r"VisualDL: http://127\.0\.0\.1:\d+", out)

    assert read_metrics(folder)[-1].keys() >= PARL_EXAMPLE_SCALARS | {"env_steps_per_second"}
    assert Image.open(folder / "curves.png").width > 500
    assert Image.open(folder / "episode.gif").n_frames > 5
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["replayed_transitions"] > summary["updates"] == 60
    assert main(["eval", str(folder), "--episodes", "4", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == summary["final"]

    train("qmix", output=tmp_path / "in process", **SHORT["qmix"])
    assert what_was_learned(folder) == what_was_learned(tmp_path / "in process")


@pytest.mark.parametrize(("task", "stop"), [("dqn", signal.SIGKILL), ("ddpg", signal.SIGINT)])
def test_a_run_that_loses_its_actor_and_is_then_stopped_ends_as_one_left_alone(task, stop, tmp_path):
    folder, schedule = tmp_path / "troubled", {"lr_anneal_steps": 10**5}
    command = start([*flags(task, actors=1, steps=10**7, **schedule), "--output", folder])
    try:
        processes = wait_for_rows(command, folder, 2)
        listening = [c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"]
        assert listening and {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
        (actor,) = (p for p in processes if any("libpaddle" in part.path for part in p.memory_maps()))
        actor.kill()
        processes = wait_for_rows(command, folder, len(read_metrics(folder)) + 3)
        command.send_signal(stop)
        _, error = command.communicate(timeout=60)
    finally:
        command.kill()
    assert_all_end(processes)
    assert "warning: actor" in error and "Traceback" not in error
    if stop == signal.SIGINT:
        assert command.returncode == 130 and f"resume {folder}" in error

    steps = read_metrics(folder)[-1]["env_steps"] + 600
    resume(folder, steps=steps)
    train(task, output=tmp_path / "left alone", **SHORT[task] | schedule | {"steps": steps})
    assert what_was_learned(folder) == what_was_learned(tmp_path / "left alone")
