"""What both kinds of pool promise."""

import logging
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from parl_apps.envs.faults import GameError
from parl_apps.errors import RunError, UserError
from parl_apps.rollout.pool import open_pool
from tests.runtime.probes import Obeys, ask, once, pids


@pytest.fixture(scope="module", params=[0, 2], ids=["in process", "xparl"])
def pool(request):
    with open_pool(Obeys, request.param) as opened:
        yield opened


def test_results_come_in_the_order_of_requests_and_rounds(pool):
    pool.submit([partial(pow, 2, actor) for actor in range(pool.size)])
    pool.submit([partial(pow, 3, 2)])
    assert pool.gather() == [1, 2][: pool.size]
    assert pool.gather() == [9]


def test_a_request_is_copied_when_it_is_submitted(pool):
    weights = np.ones(3)
    pool.submit([weights.sum])
    weights[:] = 0
    assert pool.gather() == [3]


def test_each_actor_keeps_its_own_process(pool):
    first = pids(pool)
    assert pids(pool) == first
    assert len(set(first)) == pool.size
    assert (os.getpid() in first) == (pool.size == 1)


def test_relative_paths_mean_the_same_on_an_actor(pool):
    assert ask(pool, Path.cwd) == [Path.cwd()]


def test_an_actors_warning_reaches_the_learners_log(pool, warnings_logged):
    ask(pool, lambda: logging.getLogger("parl_apps.game").warning("%d%% of the map is missing", 5))
    assert warnings_logged() == ["5% of the map is missing"]


def test_work_that_raises_is_done_again(pool, tmp_path, warnings_logged):
    def crash():
        raise RunError("the game crashed")

    assert ask(pool, once(tmp_path / "tried", crash)) == pids(pool)[:1]
    assert ["the game crashed" in warning for warning in warnings_logged()] == [True]


def test_a_job_needs_neither_paddle_nor_a_thread_pool():
    with open_pool(Obeys, 1) as pool:
        assert ask(pool, lambda: {"paddle", "torch", "grpc", "scipy"} & set(sys.modules)) == [set()]
        assert ask(pool, lambda: os.environ["OMP_NUM_THREADS"]) == [os.environ.get("OMP_NUM_THREADS", "1")]


@pytest.mark.parametrize("actors", [0, 1])
class TestEnding:
    def test_an_error_that_repeats_gives_the_actors_own_traceback(self, actors):
        def divide_the_spoils():
            return 1 / 0

        with open_pool(Obeys, actors) as pool, pytest.raises(RunError) as raised:
            ask(pool, divide_the_spoils)
        assert "in divide_the_spoils" in str(raised.value)
        assert "ZeroDivisionError" in str(raised.value)

    @pytest.mark.parametrize("where", ["factory", "worker"])
    def test_a_users_mistake_is_not_tried_again(self, actors, where, tmp_path):
        def refuse():
            with (tmp_path / "tries").open("a") as tries:
                tries.write("x")
            raise UserError("no such map")

        factory = refuse if where == "factory" else Obeys
        with open_pool(factory, actors) as pool, pytest.raises(UserError, match=r"^no such map$"):
            ask(pool, refuse)
        assert (tmp_path / "tries").read_text() == "x"

    def test_a_game_s_fault_comes_back_as_it_is_and_is_not_tried_again(self, actors, tmp_path):
        def spoil():
            raise GameError("at step 3, the game gave nan")

        with open_pool(Obeys, actors) as pool, pytest.raises(GameError, match=r"^at step 3, .* nan$"):
            ask(pool, once(tmp_path / "tried", spoil))

    def test_the_worker_is_closed(self, actors, tmp_path):
        with open_pool(partial(Obeys, tmp_path / "closed"), actors) as pool:
            pids(pool)
        assert (tmp_path / "closed").exists()


@pytest.mark.parametrize(("actors", "cluster"), [(0, "never contacted"), (100_000, None)])
def test_a_number_of_actors_that_cannot_work_is_refused(actors, cluster):
    with pytest.raises(UserError, match=f"--actors {actors:,} "), open_pool(Obeys, actors, cluster):
        pass
