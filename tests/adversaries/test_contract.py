"""The loop carries any kind of adversary, here the least that learns."""

import pytest

from parl_apps.adversaries import lookup
from parl_apps.adversaries.contract import Population, Sparring
from parl_apps.adversaries.trainee import Practice, Trainee
from parl_apps.envs.lookup import make_env
from parl_apps.runs.metrics import read_metrics
from parl_apps.training.resume import resume
from parl_apps.training.train import train
from tests.short_runs import SHORT, what_was_learned


class Alone(Sparring):
    def game(self, env):
        self.practice = Practice(self.task, self.settings, make_env(self.settings, 4))
        return env

    def begin(self, briefing, kept, explore, rng):
        self.briefing, self.games = briefing, kept
        return explore

    def finish(self, n_rows, rng):
        trajectory, _, games = self.practice.play(self.briefing, self.games, n_rows, rng)
        return trajectory, games


class Hermit(Trainee, Population):
    name, Sparring = "hermit", Alone

    @classmethod
    def is_asked_for(cls, settings):
        return True

    def absorb(self, reports, episodes, team, env_steps):
        super().absorb(reports)

    def gauges(self):
        return {"steps": self.env_steps}


@pytest.mark.parametrize("task", ["qmix", "ppo"])
def test_an_adversary_learns_beside_the_team_and_resumes_bit_for_bit(task, tmp_path, monkeypatch):
    monkeypatch.setattr(lookup, "KINDS", [Hermit])
    flags = SHORT[task] | {"test_steps": 200, "test_episodes": 1, "final_episodes": 1}
    train(task, output=tmp_path / "whole", **flags | {"steps": 450})
    train(task, output=tmp_path / "half", **flags | {"steps": 250})
    resume(tmp_path / "half", steps=450)
    assert what_was_learned(tmp_path / "half") == what_was_learned(tmp_path / "whole")
    last = read_metrics(tmp_path / "whole")[-1]
    assert last["hermit/steps"] >= 400 and last["hermit/train_loss"] != last["train_loss"]
