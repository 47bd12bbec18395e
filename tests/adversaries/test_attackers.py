from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from parl_apps.adversaries.attackers import Attackers
from parl_apps.errors import UserError
from parl_apps.nets.batch import Batch
from parl_apps.runs.checkpoints import find_checkpoint
from parl_apps.runs.metrics import read_metrics
from parl_apps.tasks.base.plugins import make_learner
from parl_apps.tasks.ppo.agent import policy_arrays
from parl_apps.training.actor import Actor, RoundRequest
from parl_apps.training.plan import Plan
from parl_apps.training.resume import resume
from parl_apps.training.train import train
from tests.short_runs import SHORT, what_was_learned

TINY = {"max_episode_steps": 4, "envs_per_actor": 8, "round_steps": 5, "test_steps": 1000, "test_episodes": 1}
TINY |= {"adversary": "actions", "budget": 2, "final_episodes": 1, "agent": "flat"}
FLAGS = {"qmix": SHORT["qmix"] | TINY | {"optimizer": "adam"}, "ppo": SHORT["ppo"] | TINY}


def first_round(task, **flags):
    """One episode in each slot, and the team's learner."""
    plan = Plan.new(task, None, FLAGS[task] | flags)
    learner, told = (
        make_learner(plan.task, plan.settings, plan.spec),
        Attackers(plan.task, plan.settings, plan.spec),
    )
    request = RoundRequest(
        learner.acting_weights(), 0, 0, 5, 0, None, [], False, {"adversary": told.briefing()}
    )
    with closing(Actor(task, plan.settings, plan.spec)) as actor:
        return actor(request).trajectory, learner


def test_qmix_learns_what_was_played_and_expects_the_attack():
    trajectory, learner = first_round("qmix", td_lambda=0, gamma=1, mixer="vdn", continuing_episode=True)
    forced_E = (trajectory.action_TEN != trajectory.chosen_TEN).sum(axis=(0, 2))
    assert forced_E.max() == 2 and forced_E[7] == 0
    learner.absorb(trajectory)
    replayed = learner.replay.sample(8, np.random.default_rng(0))
    by_slot = np.argsort(replayed.episode_R[:8])
    assert np.array_equal(replayed.action_RN.reshape(5, 8, 3)[:4, by_slot], trajectory.action_TEN[:4])
    assert replayed.forced_RN.sum() == forced_E.sum()

    # The team is greedy and its target is itself, so each target is the value of what was played next.
    values = learner.alg.values(Batch(**vars(replayed)))
    next_R = values.team_q_RV.numpy()[8:32, 0]
    np.testing.assert_allclose(values.return_RV.numpy()[:24, 0], replayed.reward_R[:24] + next_R, atol=1e-5)
    unaware = learner.alg.values(
        Batch(**vars(replace(replayed, forced_RN=np.zeros_like(replayed.forced_RN))))
    )
    assert (unaware.return_RV - values.return_RV).max() > 1e-3


def test_ppo_learns_from_the_choices_whose_probabilities_it_kept():
    trajectory, _ = first_round("ppo")
    wanted_TEN = trajectory.has_choice_TEN
    taught_BN = policy_arrays(trajectory, trajectory.reward_TEN, wanted_TEN)["action_BA"].argmax(axis=2)
    assert np.array_equal(taught_BN, trajectory.chosen_TEN.reshape(-1, 3))
    assert (trajectory.chosen_TEN != trajectory.action_TEN).any()


def test_a_team_learns_from_the_observations_that_it_was_shown():
    shown = [
        first_round("qmix", adversary="observations", budget_norm="linf", budget=size)[0].obs_TENO[0]
        for size in (1e-9, 0.25)
    ]
    assert np.abs(shown[1] - shown[0]).max(axis=(1, 2)) == pytest.approx([0.25] * 7 + [0])


@pytest.mark.parametrize("task", FLAGS)
def test_attackers_come_and_go_and_the_run_resumes_bit_for_bit(task, tmp_path):
    flags = FLAGS[task] | {"adversary_share": 2, "adversary_steps": 250, "adversary_population": 2}
    train(task, output=(whole := tmp_path / "whole"), **flags | {"steps": 300})
    train(task, output=tmp_path / "half", **flags | {"steps": 190})
    resume(tmp_path / "half", steps=300)
    assert what_was_learned(tmp_path / "half") == what_was_learned(whole)
    attackers, last = find_checkpoint(whole / "checkpoints")[0]["adversary"], read_metrics(whole)[-1]
    assert attackers["life"] >= 1 and len(attackers["veterans"]) == last["adversary/veterans"] == 2
    assert {"adversary/train_loss", "adversary/team_win_rate"} <= last.keys()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"budget": 2}, "--budget has no effect without --adversary"),
        ({"adversary": "actions"}, "--adversary actions needs --budget"),
        (
            {"adversary": "traitor", "budget_norm": "linf"},
            "--budget-norm has no effect with --adversary traitor",
        ),
        ({"adversary": "traitor", "opponent": "rival"}, "are rivals"),
    ],
)
def test_a_mistake_is_refused(flags, words):
    with pytest.raises(UserError, match=words):
        Plan.new("ppo", None, flags)
