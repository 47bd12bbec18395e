import json
import logging
import os
import subprocess

import numpy as np
import pytest

from parl_apps.config.presets import resolve
from parl_apps.envs.lookup import describe
from parl_apps.errors import UserError
from parl_apps.runtime.backend import paddle, parl
from parl_apps.runtime.device import select_device
from parl_apps.runtime.tuning import THREAD_VARIABLES, one_thread_variables
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import count_weights
from tests.runtime.probes import REPOSITORY, python

AFTER_PADDLE = """
import json, multiprocessing, os, signal, sys, warnings
import numpy, threadpoolctl
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import paddle
multiprocessing.set_start_method("spawn")
signal.signal(signal.SIGTERM, lambda *_: print(json.dumps(facts)))

from parl_apps.runtime.backend import parl
import pyarrow

facts = {
    "paddle_algorithms": parl.algorithms.DQN.__module__,
    "model": issubclass(parl.Model, paddle.nn.Layer),
    "slow_imports": sorted({"torch", "scipy.signal", "pkg_resources"} & set(sys.modules)),
    "blas_threads": sorted({each["num_threads"] for each in threadpoolctl.threadpool_info()}),
}
os.kill(os.getpid(), signal.SIGTERM)
"""


def test_the_import_is_quiet_whatever_the_user_did_first(tmp_path, monkeypatch):
    for name in THREAD_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "pyarrow.py").touch()  # stock PARL fails on any recent pyarrow
    env = {"PYTHONPATH": str(tmp_path), "PARL_BACKEND": "torch", "DEBUG": "1"}
    with python(AFTER_PADDLE, env=env, stderr=subprocess.PIPE) as process:
        output, errors = process.communicate()
    assert errors == ""
    assert json.loads(output) == {
        "paddle_algorithms": "parl.algorithms.paddle.dqn",
        "model": True,
        "slow_imports": [],
        "blas_threads": [1],
    }
    assert not (REPOSITORY / "parl_debug.log").exists()


def test_logging_and_sigterm_stay_as_they_were():
    code = """
import logging, os, signal
signal.signal(signal.SIGTERM, lambda *_: print(logging.root.handlers, logging.root.level))
import parl_apps.runtime.backend
os.kill(os.getpid(), signal.SIGTERM)
"""
    with python(code, stderr=subprocess.PIPE) as process:
        assert process.communicate() == (f"[] {logging.WARNING}\n", "")


def test_the_users_choice_of_threads_stands(monkeypatch):
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": "4"})
    assert one_thread_variables() == {}


def test_parls_helper_still_finds_scipy():
    np.testing.assert_allclose(parl.utils.calc_discount_sum_rewards(np.ones(3), 0.5), [1.75, 1.5, 1])


@pytest.mark.parametrize(
    ("version", "card", "choice", "pixels", "weights", "outcome"),
    [
        (None, None, "auto", True, 0, "cpu"),
        ("2.6.2", None, "auto", True, 0, "cpu"),
        ("2.6.2", (8, 9), "auto", True, 0, "gpu"),
        ("2.6.2", (8, 9), "auto", False, 50_000, "cpu"),
        ("2.6.2", (6, 1), "auto", False, 2_000_000, "gpu"),
        ("2.6.2", (9, 0), "auto", True, 0, "cpu"),
        ("2.6.2", (8, 9), "cpu", True, 0, "cpu"),
        ("3.3.1", (9, 0), "gpu", False, 0, "gpu"),
        ("2.6.2", (12, 0), "gpu", False, 0, "has 12.0; a newer card needs Paddle's 3.x GPU build"),
        (None, None, "gpu", False, 0, "the CPU build"),
        ("2.6.2", None, "gpu", False, 0, "finds no GPU"),
        (None, None, "gup", False, 0, "did you mean 'gpu'"),
    ],
)
def test_choosing_a_device(monkeypatch, version, card, choice, pixels, weights, outcome):
    chosen = []
    monkeypatch.setattr(paddle, "is_compiled_with_cuda", lambda: bool(version))
    monkeypatch.setattr(paddle, "__version__", version)
    monkeypatch.setattr(paddle.version, "cuda", lambda: "11.8")
    monkeypatch.setattr(paddle.device.cuda, "device_count", lambda: int(bool(card)))
    monkeypatch.setattr(paddle.device.cuda, "get_device_capability", lambda index: card)
    monkeypatch.setattr(paddle, "set_device", chosen.append)
    if outcome in ("cpu", "gpu"):
        assert [select_device(choice, pixels=pixels, count_weights=lambda: weights)] == chosen == [outcome]
    else:
        with pytest.raises(UserError, match=outcome):
            select_device(choice)


def test_the_acting_network_is_counted_for_that_choice():
    task = find_task("dqn")
    settings = resolve(task, {"env": "gym:CartPole-v1", "hidden_sizes": "8", "dueling": False})
    assert count_weights(task, settings, describe(settings)) == (4 + 1) * 8 + (8 + 1) * 2
