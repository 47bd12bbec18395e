import json
import signal
import time

import pytest

from parl_apps import api
from parl_apps.runs.metrics import read_metrics
from parl_apps.training.train import train
from tests.short_runs import SHORT, flags, start, what_was_learned


def test_an_interrupted_experiment_is_finished_by_resume_and_each_seed_is_its_own_run(tmp_path):
    folder = tmp_path / "experiment"
    command = start([*flags("dqn"), "--seeds", 3, 7, "--no-board", "--output", folder])
    while not any(read_metrics(run) for run in folder.glob("seed-*")):
        assert command.poll() is None, command.communicate()
        time.sleep(0.01)
    command.send_signal(signal.SIGINT)
    assert f"resume {folder}\n" in command.communicate(timeout=120)[1]
    assert command.returncode == 130

    result = api.resume(folder)
    assert [summary["seed"] for summary in result["runs"]] == [3, 7]
    assert json.loads((folder / "seed-3" / "summary.json").read_text())["updates"] == 60
    assert (folder / "seed-7" / "curves.png").exists()
    train("dqn", output=tmp_path / "alone", seed=7, **SHORT["dqn"])
    assert what_was_learned(folder / "seed-7") == what_was_learned(tmp_path / "alone")


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"seeds": [1, "1"]}, "twice"), ({"seeds": ["x"]}, "seed"), ({"seeds": [1], "seed": 1}, "not both")],
)
def test_bad_seeds_are_refused_before_a_folder_is_made(tmp_path, settings, message):
    with pytest.raises(api.UserError, match=message):
        api.train("dqn", output=tmp_path / "experiment", **settings)
    assert not list(tmp_path.iterdir())
