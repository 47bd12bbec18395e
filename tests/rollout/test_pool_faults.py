"""Faults injected into a real cluster of the run's own."""

import os
import signal
import subprocess
import threading
import time
from functools import partial

import psutil
import pytest

from parl_apps.errors import RunError
from parl_apps.rollout.pool import open_pool
from parl_apps.runtime import watchdog
from parl_apps.runtime.cluster.network import LINK_TIMEOUT_SECONDS
from tests.runtime.probes import (
    Obeys,
    all_end,
    ask,
    eventually,
    family,
    hold_the_gil,
    master_and_worker,
    node_of,
    once,
    pids,
)


@pytest.fixture(scope="module")
def pool():
    with open_pool(Obeys, 2) as opened:
        yield opened


def impatient():
    """A worker whose job counts half a second of silence as a hang."""
    watchdog.SILENCE_SECONDS = 0.5
    return Obeys()


def test_a_killed_actor_is_replaced_and_its_game_goes_with_it(pool, tmp_path, warnings_logged):
    before = pids(pool)
    game = psutil.Process(ask(pool, lambda: subprocess.Popen(["sleep", "600"]).pid)[0])
    after = ask(pool, once(tmp_path / "tried", lambda: os.kill(os.getpid(), signal.SIGKILL)), os.getpid)
    assert after[0] not in before
    assert after[1] == before[1]
    assert all_end([game])
    assert "actor 0 was lost" in warnings_logged()[0]


@pytest.mark.parametrize("victim", ["worker", "master", "node"])
def test_the_work_goes_on_when_part_of_the_cluster_is_killed(pool, victim, warnings_logged):
    before = pids(pool)
    node = node_of(before[0])
    jobs = [psutil.Process(pid) for pid in before]
    master, worker = master_and_worker(node)
    pool.submit([lambda: time.sleep(0.5) or "done"] * 2)
    {"worker": worker, "master": master, "node": node}[victim].kill()
    assert pool.gather() == ["done", "done"]
    assert all_end(jobs)
    assert "was lost" in warnings_logged()[0]
    assert eventually(lambda: len(set(pids(pool))) == 2)


def test_a_hang_and_a_frozen_actor_are_noticed_within_15_seconds(pool, tmp_path, warnings_logged):
    before = pids(pool)
    began = time.monotonic()
    after = ask(
        pool,
        once(tmp_path / "hung", partial(hold_the_gil, 600)),
        once(tmp_path / "frozen", lambda: os.kill(os.getpid(), signal.SIGSTOP)),
    )
    assert time.monotonic() - began < 15
    assert not set(after) & set(before)
    assert eventually(lambda: not any(map(psutil.pid_exists, before)), 2)
    assert len([warning for warning in warnings_logged() if "was lost" in warning]) == 2


def test_a_hang_that_repeats_says_where(monkeypatch):
    def wait_for_godot():
        time.sleep(600)

    monkeypatch.setattr("parl_apps.rollout.pool_faults.MAX_LOSSES", 2)
    with open_pool(impatient, 1) as pool, pytest.raises(RunError, match="in wait_for_godot"):
        ask(pool, wait_for_godot)


def test_ticks_patience_imports_and_idling_are_no_hang(tmp_path, warnings_logged):
    def slow_in_every_allowed_way():
        for _ in range(10):
            time.sleep(0.1)
            watchdog.tick()
        with watchdog.patience(60):
            time.sleep(1)
        import sys

        sys.path.append(str(tmp_path))
        import slow_to_import  # noqa: F401

        return os.getpid()

    (tmp_path / "slow_to_import.py").write_text("import time; time.sleep(1.5)")
    with open_pool(impatient, 1) as pool:
        before = pids(pool)
        time.sleep(1)
        assert ask(pool, slow_in_every_allowed_way) == before
    assert not warnings_logged()


def test_actors_outlive_the_heartbeat_timeout_and_a_held_gil():
    """Stock xparl loses its actors after 20 s, and whenever either side holds the GIL past the timeout."""
    seconds = int(max(LINK_TIMEOUT_SECONDS, watchdog.SILENCE_SECONDS)) + 1

    def compile_for_long():
        with watchdog.patience(60):
            hold_the_gil(seconds)
        return os.getpid()

    with open_pool(Obeys, 1) as pool:
        before = pids(pool)
        pool.submit([compile_for_long])
        time.sleep(0.2)
        hold_the_gil(seconds)
        assert pool.gather() == before
        time.sleep(seconds)
        assert pids(pool) == before


def test_gather_yields_to_ctrl_c_and_a_busy_pool_closes():
    with pytest.raises(KeyboardInterrupt), open_pool(Obeys, 1) as pool:
        processes = family(node_of(pids(pool)[0]).pid)
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        ask(pool, partial(hold_the_gil, 600))
    assert all_end(processes, seconds=0)
