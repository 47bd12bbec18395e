"""Sampling and searching that stop early, and what is then said."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from benchmarks.reliability import coverage
from parl_apps.certify import wording
from parl_apps.certify.job import Job
from parl_apps.certify.judge import Judge
from parl_apps.certify.limits import ScoreLimits
from parl_apps.certify.plan import ProofPlan
from parl_apps.certify.return_bounds import SHIFTS
from parl_apps.certify.sampler import Sampler
from parl_apps.certify.settings import CertifySettings
from parl_apps.report.certify import certify
from parl_apps.rollout.pool import open_pool
from parl_apps.runs.certificate import Point, Result, read_certificate

GATES = {
    "env": "python:benchmarks.reliability.coverage:NarrowGates",
    "activation": "relu",
    "sigma": 1.0,
    "m": 32_000,
}


@pytest.fixture
def policy(tmp_path):
    return coverage.write_rounding_policy(tmp_path / "policy.npz", 2)


def plan_of(policy, **settings):
    options = CertifySettings.parse(GATES | settings)
    return ProofPlan.make(options, options.open(policy))


def test_a_state_gets_the_samples_that_it_needs(policy):
    plan = plan_of(policy, smoothing="vote")
    with open_pool(partial(Sampler, plan.recipe, plan.game, 1), 0) as pool:
        judge = Judge(Job(plan, 1.0, pool, None))

        def radius_and_chunks(margin, size):
            obs_O = np.float32([0.5 + margin])
            return judge.radii(obs_O, size)[0], judge.so_far(obs_O).n_chunks

        wide, wider = radius_and_chunks(1.0, 0.0), radius_and_chunks(1.0, 0.9)
        assert 0 < wide[0] < 0.9 < wider[0] < 1 and wide[1] == 1 < wider[1] < 32
        narrow = radius_and_chunks(0.08, 0.0)
        assert 0 < narrow[0] < 0.08 and narrow[1] > 4
        # All of the samples could not show these, so they are not spent.
        assert radius_and_chunks(0.5, 0.7)[1] == 1
        assert radius_and_chunks(0.0, 0.0)[1] < 32
        # The action of a tie is that of all the samples, as `replay` plays it.
        judge.action(np.float32([0.5]))
        assert judge.so_far(np.float32([0.5])).n_chunks == 32


def test_a_search_that_is_stopped_at_once_proves_its_first_steps(policy, tmp_path):
    certify(policy, output=tmp_path / "out", smoothing="vote", max_nodes=6, **GATES)
    (result,) = read_certificate(tmp_path / "out").results
    first = result.curves["opening_return"][0]
    assert (result.exact_below, result.opening_steps, first.value) == (0, 4, 3)
    assert 0 < first.epsilon < 0.06


def said(plan, points, **fields):
    curve = [Point(epsilon=epsilon, value=value) for epsilon, value in points]
    return wording.statement(
        plan, Result(sigma=plan.settings.sigma[0], samples=1, curves={"": curve}, **fields)
    )


def on_pixels(plan):
    return replace(plan, spec=replace(plan.spec, pixels=True))


def test_a_statement_passes_over_sizes_that_mean_nothing(policy):
    plan = plan_of(policy)
    assert "earns at least 5 in" in said(plan, [(1e-6, 6), (0.02, 5), (None, 0)])
    assert said(plan, [(1e-6, 6), (0.005, 5), (None, 0)]).startswith(
        "Nothing useful was proved at sigma 1: a return of 6 holds only against changes below 1e-06, and a "
        f"hundredth of sigma is 0.01. The game is {plan.spec.title}. "
        "Try --smoothing vote, a shorter --horizon, a larger --m,"
    )
    assert "earns at least 5 in" in said(on_pixels(plan), [(1e-6, 6), (0.005, 5)])
    stopped = said(on_pixels(plan), [(0.003, 6)], stopped_by="time")
    assert "one grey level in one pixel is 0.0039" in stopped and "a larger --max-seconds" in stopped
    assert "the first 4 of 8 steps" in said(plan, [(1e-6, 3)], opening_steps=4)
    assert "least that the rules allow" in said(plan, [(None, 0)])
    loact = plan_of(policy, method="loact")
    assert "at 25% of" in said(loact, [(1e-4, 0.75), (1e-3, 0.5), (0.1, 0.25)])
    assert "Nothing useful" in said(loact, [(1e-4, 0.5)])


def test_a_stopped_search_does_not_lead_with_the_worst_of_the_steps_that_it_never_reached(policy):
    plan = plan_of(policy)
    plan = replace(plan, spec=replace(plan.spec, reward_range=(-1, 1)), limits=ScoreLimits(-8, 8))
    curve = [(1e-6, 2), (0.02, -6), (0.5, -7)]
    assert "a return of 2 holds only against changes below 1e-06" in said(plan, curve, exact_below=1e-6)
    assert "earns at least -6 in" in said(plan, curve, exact_below=0.02)
    assert "the first 4 of 8 steps" in said(plan, [(0.5, -7)], exact_below=0, opening_steps=4)


def test_gre_does_not_lead_with_a_win_rate_below_one_in_a_hundred():
    options = CertifySettings.parse({"method": "gre", "sigma": 0.1})
    plan = ProofPlan.make(options, options.open("zoo:3m"))
    assert "wins at least 2% of the time" in said(plan, [(shift, 0.02) for shift in SHIFTS])
    assert said(plan, [(shift, 0.02 if shift < 0.2 else 0.002) for shift in SHIFTS]).startswith(
        "Nothing useful was proved at sigma 0.1: the bound soon falls below 1%."
    )


def test_gre_states_the_whole_budget_where_a_step_s_share_means_nothing(policy):
    def statement(sigma):
        plan = on_pixels(plan_of(policy, method="gre", sigma=sigma))
        return said(plan, [(shift * sigma / 8**0.5, 8 - shift) for shift in SHIFTS])

    assert "each observation is changed by less than 0.0176 " in statement(0.1)
    assert "taken together, are changed by less than 0.005 " in statement(0.01)
    assert "Nothing useful" in statement(0.0005)
