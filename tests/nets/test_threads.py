"""Work is cut by its size alone, so the number of threads never shows in a result."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from parl_apps.errors import UserError
from parl_apps.nets import threads
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.training.train import train


def test_spans_share_out_the_rows_evenly():
    assert threads.row_spans(1000, 1) == [slice(0, 1000)]
    assert threads.row_spans(1001, threads.LEAST_WORK // 300) == [slice(0, 500), slice(500, 1001)]
    # 50 streams of three rows weigh as much as 150 of one.
    assert threads.stream_spans(np.array([0, 200, 250, 300]), threads.LEAST_WORK // 100) == [
        (0, 50),
        (50, 200),
    ]


def test_pieces_run_at_once_and_come_back_in_order(monkeypatch):
    meeting = threading.Barrier(3, timeout=20)
    with ThreadPoolExecutor(2) as helpers:
        monkeypatch.setattr(threads, "_helpers", lambda: helpers)
        assert threads.side_by_side(lambda i: (meeting.wait(), -i)[1], range(3)) == [0, -1, -2]
        with pytest.raises(ZeroDivisionError):
            threads.side_by_side(lambda i: 1 / i, [1, 2, 0])


@pytest.mark.parametrize(
    "settings", [{"agent": "flat"}, {"agent": "entity"}, {"agent": "entity", "mixer": "qplex"}], ids=str
)
def test_a_run_is_the_same_on_one_thread_and_on_four(settings, monkeypatch, tmp_path):
    monkeypatch.setattr(threads, "LEAST_WORK", 2**16)
    short = {"steps": 4000, "actors": 0, "test_episodes": 1, "final_episodes": 1}

    def weights(helpers):
        monkeypatch.setattr(threads, "_helpers", lambda: helpers)
        summary = train("qmix", output=tmp_path / str(bool(helpers)), **short, **settings)
        assert summary["updates"] > 5
        return PolicyFile.read(tmp_path / str(bool(helpers)) / "checkpoints" / "latest.safetensors").weights

    with ThreadPoolExecutor(3) as helpers:
        np.testing.assert_equal(weights(helpers), weights(None))


@pytest.mark.parametrize("given", ["0", "two", "-1"])
def test_a_number_of_threads_that_is_none_is_refused(given, monkeypatch, tmp_path):
    monkeypatch.setenv(threads.THREADS_VARIABLE, given)
    with pytest.raises(UserError, match=threads.THREADS_VARIABLE):
        train("qmix", output=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_the_caller_does_all_once_the_pool_has_closed(monkeypatch):
    with ThreadPoolExecutor(1) as closed:
        monkeypatch.setattr(threads, "_helpers", lambda: closed)
    assert threads.side_by_side(abs, [-1, -2, -3]) == [1, 2, 3]
