import weakref
from contextlib import closing

import numpy as np
import pytest

from parl_apps import api
from parl_apps.adversaries.league import League, shares
from parl_apps.errors import UserError
from parl_apps.nets.weights import weights_of
from parl_apps.rollout.episodes import Episode
from parl_apps.runs.checkpoints import find_checkpoint
from parl_apps.runs.metrics import read_metrics
from parl_apps.tasks.base.plugins import make_behaviour
from parl_apps.training.actor import Actor, RoundRequest
from parl_apps.training.plan import Plan
from parl_apps.training.resume import resume
from parl_apps.training.train import train
from tests.short_runs import SHORT, what_was_learned

TINY = {"opponent": "league", "max_episode_steps": 14, "round_steps": 8, "test_steps": 200}
TINY |= {"league_steps": 90, "league_size": 3, "challenger_steps": 100, "challenger_share": 0.75}
TINY |= {"test_episodes": 2, "final_episodes": 2}
FLAGS = {"qmix": SHORT["qmix"] | TINY | {"memory_warmup_size": 2}, "ppo": SHORT["ppo"] | TINY}


def test_members_are_drawn_by_a_tenth_more_than_the_share_of_battles_that_they_deny_the_team():
    assert shares({"a": 1.0, "b": 0.5}, {}) == pytest.approx({"a": 1 / 7, "b": 6 / 7})
    assert shares({"a": 0.4}, {"x": 1.0, "y": 0.9}) == pytest.approx({"a": 0.7, "x": 0.1, "y": 0.2})
    # Troubles of 1.1 and 0.55 would take 94% of the battles, and are held to half.
    assert shares({"a": 1.0}, {"x": 0.0, "y": 0.55}) == pytest.approx({"a": 1 / 2, "x": 1 / 3, "y": 1 / 6})


class Rounds:
    """A league and its actor, around a team that learns nothing."""

    def __init__(self, **flags):
        plan = Plan.new("qmix", None, FLAGS["qmix"] | flags)
        self.league = League(plan.task, plan.settings, plan.spec)
        self.actor, self.games = Actor("qmix", plan.settings, plan.spec), None
        self.team = weights_of(make_behaviour(plan.task, plan.settings, plan.spec).model)

    def play(self, env_steps, results=None):
        """`results` stand in for those of the team's battles."""
        briefings = {"league": self.league.briefing()}
        result = self.actor(
            RoundRequest(self.team, self.league.round, 0, 8, 1, self.games, [], False, briefings)
        )
        told = [Episode(np.zeros(3), 1, {"win_rate": won}, opponent=name) for name, won in results or ()]
        self.league.absorb([result.reports["league"]], told, self.team, env_steps)
        self.games = result.games
        return result.episodes

    def close(self):
        self.actor.close()


def test_the_actors_meet_each_member_as_often_as_its_trouble_says():
    names = ("heuristic", "focus-fire", "weakest", "hold-line", "lurk", "hard")
    flags = {"opponent": ["league", *(f"without:{name}" for name in names)], "envs_per_actor": 256}
    with closing(Rounds(**flags, max_episode_steps=1, challenger_share=0.1)) as rounds:
        # With the loss that each begins on, 19 of 20 and 1 of 20: troubles of 0.15 and 1.05.
        rounds.play(0, [*[("stock", 1)] * 19, *[("kite", 0)] * 18, ("kite", 1)])
        met = [episode.opponent for episode in rounds.play(0)[256:]]
    assert rounds.league.gauges()["kite/win_rate"] == pytest.approx(0.05)
    assert rounds.league.challenger.env_steps <= 2 * 256  # a tenth of eight rows is one a round
    assert set(met) == {"stock", "kite"} and met.count("kite") / len(met) == pytest.approx(7 / 8, abs=0.04)


def test_the_easiest_networks_make_way_and_a_battle_keeps_its_network_to_its_end():
    with closing(Rounds(challenger_steps=1)) as rounds:
        league, first = rounds.league, weakref.ref(rounds.league.challenger.learner.replay)
        rounds.play(90)
        rounds.play(90, [("self-1", 0), ("challenger-1", 1)])
        rounds.play(180)
        assert list(league.networks) == ["self-1", "self-2", "challenger-2"]
        assert league.life == 2 and first() is None
        met = set()
        for _ in range(12):
            before = list(league.seats)
            met |= {episode.opponent for episode in rounds.play(180)}
            seat_E = rounds.games["env"]["drawn_E"][rounds.games["length"] > 0] - len(league._standing)
            assert all(league.seats[seat] is before[seat] for seat in seat_E[seat_E >= 0])
        assert {"seat 0", "seat 1"} <= met


@pytest.mark.parametrize(("task", "name"), [("qmix", "3m"), ("ppo", "2m_vs_1z")])
def test_a_league_grows_is_scored_and_resumes_bit_for_bit(task, name, tmp_path):
    flags = FLAGS[task] | {"env": f"battle:{name}", "opponent": "league without:kite"}
    summary = train(task, output=(whole := tmp_path / "whole"), **flags | {"steps": 500})
    train(task, output=tmp_path / "half", **flags | {"steps": 290})
    resume(tmp_path / "half", steps=500)
    assert what_was_learned(tmp_path / "half") == what_was_learned(whole)

    members, last = find_checkpoint(whole / "checkpoints")[0]["league"]["networks"], read_metrics(whole)[-1]
    assert len(members) == 3 and "challenger-5" in members and ("self-5" in members) == (name == "3m")
    drawn = {key.split("/")[1]: share for key, share in last.items() if key.endswith("/share")}
    assert sum(drawn.values()) == pytest.approx(1) and {*members, "stock"} <= drawn.keys() - {"kite"}
    assert "kite" not in drawn and any("league/challenger/train_loss" in row for row in read_metrics(whole))
    assert summary["best_env_steps"] == summary["env_steps"]
    assert summary["final"]["game"].endswith("against the league's scripts without kite")
    assert api.evaluate(whole, episodes=2) == summary["final"]


def test_what_cannot_grow_a_league_refuses_it():
    with pytest.raises(UserError, match="is for qmix and ppo"):
        Plan.new("dqn", None, {"env": "battle:2m_vs_1z", "army": "enemies", "opponent": "league"})
    with pytest.raises(UserError, match=r"trains the other army too.* has one agent"):
        Plan.new("ppo", None, {"env": "battle:2m_vs_1z", "opponent": "league", "team_method": "happo"})
    with pytest.raises(UserError, match="would stand still"):
        api.VectorEnv("battle:3m", 1, opponent="league")
