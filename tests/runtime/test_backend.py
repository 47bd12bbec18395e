import json
import logging
import os
import subprocess

import numpy as np
import pytest

from parl_apps.errors import UserError
from parl_apps.runtime.backend import paddle, parl
from parl_apps.runtime.device import select_device
from parl_apps.runtime.tuning import THREAD_VARIABLES, one_thread_variables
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
    ("cuda_build", "gpus", "choice", "outcome"),
    [
        (False, 0, "auto", "cpu"),
        (True, 0, "auto", "cpu"),
        (True, 1, "auto", "gpu"),
        (True, 1, "cpu", "cpu"),
        (False, 0, "gpu", "the CPU build"),
        (True, 0, "gpu", "finds no GPU"),
        (True, 1, "gup", "did you mean 'gpu'"),
    ],
)
def test_choosing_a_device(monkeypatch, cuda_build, gpus, choice, outcome):
    chosen = []
    monkeypatch.setattr(paddle, "is_compiled_with_cuda", lambda: cuda_build)
    monkeypatch.setattr(paddle.device.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(paddle, "set_device", chosen.append)
    if outcome in ("cpu", "gpu"):
        assert [select_device(choice)] == chosen == [outcome]
    else:
        with pytest.raises(UserError, match=outcome):
            select_device(choice)
