"""`--prioritised-replay` and the example of an exploration bonus, against answers on paper."""

import re
from dataclasses import replace

import numpy as np
import pytest

from parl_apps.replay.sampler import episode_errors
from parl_apps.tasks.qmix.algorithm import QMIX


def test_an_episodes_error_counts_only_its_own_actions():
    """Two episodes, of which the longer was cut short after four steps."""
    error_RV, acted_R = np.float32([1, -7, -2, 3, 4, 99])[:, None], np.arange(6) < 5
    found = episode_errors(error_RV, acted_R, np.array([0, 2, 3, 4, 5, 6]))
    assert found == pytest.approx([10 / 2, 7, 5, 5, 5, 5])


def test_surprises_are_replayed_most_and_weigh_least(learner):
    """One joint action in four pays 900 and the others 100, so with frozen weights those are the errors."""
    values = {"priority_alpha": 0.5, "priority_beta": 0.5, "priority_anneal_steps": 100, "lr": 1e-9}
    run = learner(lambda _, a: (900 if a.all() else 100, None), 1, 1, prioritised_replay=True, **values)
    every = run.replay.sample(len(run.replay), run.rng)
    run.agent.learn(every, run.rng)
    share, batch = (every.reward_R == 900).mean(), run.replay.sample(2000, run.rng)
    assert (batch.reward_R == 900).mean() == pytest.approx(3 * share / (1 + 2 * share), abs=0.04)
    weights = []
    run.agent.alg.learn = lambda batch: weights.append(batch.array("weight_R").min()) or {}
    for env_steps in (0, 50, 999):
        run.agent.anneal(env_steps)
        run.agent.learn(batch, run.rng)
    assert weights == pytest.approx([3**-0.5, 3**-0.75, 3**-1], abs=0.01)


def test_the_exploration_bonus_pays_the_step_into_an_unfamiliar_state(learner, monkeypatch):
    """One joint action leads to state 2, and the others to state 1. Only episodes of those are learned."""

    def fork(state, actions):
        return 0, None if state else 1 + actions.all()

    run = learner(fork, 3, 2, algorithm="examples.exploration_bonus:CuriousQMIX", curiosity=1)
    seen, every = [], run.replay.sample(len(run.replay), run.rng)
    usual = replace(every, state_RS=np.eye(3, dtype="f")[every.state_RS.argmax(axis=1).clip(max=1)])
    for _ in range(40):
        run.agent.learn(usual, run.rng)
    stock = QMIX.values
    monkeypatch.setattr(
        QMIX, "values", lambda *given: seen.append(given[1].array("reward_R")) or stock(*given)
    )
    run.agent.learn(every, run.rng)
    is_first_R, is_rare_R = every.previous_R < 0, every.action_RN.all(axis=1)
    assert seen[0][is_first_R & is_rare_R].min() > 10 * seen[0][is_first_R & ~is_rare_R].max() > 0
    assert not seen[0][~is_first_R].any()


class OwnUpdate(QMIX):
    def learn(self, batch):
        return self._minimize(self.loss(batch, self.values(batch)), self.network)


class Unweighted(QMIX):
    def loss(self, batch, values):
        return (values.team_q_RV - values.return_RV).square().mean()


@pytest.mark.parametrize(
    ("algorithm", "beta", "named"),
    [(OwnUpdate, 0.4, ["priority_R"]), (Unweighted, 0.4, ["weight_R"]), (Unweighted, 0, []), (QMIX, 0.4, [])],
)
def test_an_own_algorithm_that_leaves_out_half_of_it_is_named(algorithm, beta, named, learner):
    values = {"algorithm": algorithm, "prioritised_replay": True, "priority_beta": beta}
    run = learner(lambda *_: (1, None), 1, 1, **values)
    assert re.findall(r"batch\.(\w+)", " ".join(run.agent.faults(run.rng))) == named
