from dataclasses import asdict

import numpy as np
import pytest

from parl_apps.envs.lookup import describe
from parl_apps.nets.weights import weights_of
from parl_apps.rollout.collector import Collector
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_learner
from parl_apps.training.actor import Actor, RoundRequest

TASK = find_task("dqn")
SETTINGS = TASK.settings.parse({"env": "paddle", "envs_per_actor": 2})


@pytest.fixture
def play():
    spec = describe(SETTINGS)
    weights = weights_of(make_learner(TASK, SETTINGS, spec).behaviour.model)
    actors = [Actor("dqn", SETTINGS, spec) for _ in range(2)]

    def play(on, round, actor, games=None):
        return actors[on](RoundRequest(weights, round, actor, 10, 0.5, games, np.empty(0, np.uint64)))

    return play


def test_any_actor_plays_a_round_alike(play):
    games = play(on=0, round=0, actor=0).games
    play(on=1, round=0, actor=1)
    here, there = (play(on, round=1, actor=0, games=games).trajectory for on in (0, 1))
    assert not here.opening_TE.any()
    np.testing.assert_equal(asdict(here), asdict(there))


def test_games_that_cannot_be_saved_are_never_spliced(play, monkeypatch):
    monkeypatch.setattr(Collector, "snapshot", lambda self: None)

    def opens_anew(**where):
        return play(**where).trajectory.opening_TE[0].all()

    assert opens_anew(on=0, round=0, actor=0)
    assert opens_anew(on=0, round=0, actor=1)
    assert not opens_anew(on=0, round=1, actor=0)
    assert opens_anew(on=1, round=2, actor=0)
    assert opens_anew(on=0, round=3, actor=0)
