import math

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import betaincinv, logsumexp, ndtr, ndtri, zeta

from parl_apps.certify import bounds
from parl_apps.certify.bounds import (
    action_radius,
    exclusion_radii,
    largest_radius,
    mean_bounds,
    round_down,
    score_bounds,
)
from parl_apps.certify.return_bounds import (
    SHIFTS,
    cdf_bound,
    expectation_bound,
    level_bound,
    median_bound,
    percentile_rank,
    rate_bound,
)

ONE = np.array([1.0])


def test_crops_published_figures():
    assert bounds.hoeffding_margin(10_000, 0.05) == pytest.approx(0.0122387, abs=1e-7)
    assert largest_radius(10_000, 0.05, "hoeffding", 0.1) == pytest.approx(0.2249545, abs=1e-6)
    shift = ONE * 1e-6 * math.sqrt(500) / 0.01
    pong = expectation_bound(np.full(10_000, 6.0), (-21, 21), shift, 0.05, "hoeffding")
    assert pong == pytest.approx(5.411, abs=1e-3)


def test_figures_worked_on_paper():
    lower, upper = mean_bounds(np.tile([0.8, 0.3], (10_000, 1)), 0.05, "hoeffding")
    assert action_radius(lower, upper, 0, 0.1) == pytest.approx(0.0644096, abs=1e-7)
    assert action_radius(lower, upper, 1, 0.1) == 0
    assert exclusion_radii(lower, upper, 0.1) == pytest.approx([0, 0.0644096], abs=1e-7)
    assert [percentile_rank(10_000, 0.5, z, 0.05) for z in (0, 1, 2, 3.43, 3.44)] == [4918, 1527, 203, 1, 0]
    perfect = np.full(10_000, 200.0)
    assert expectation_bound(perfect, (0, 200), ONE, 0.05, "hoeffding") == pytest.approx(37.98, abs=0.01)
    assert cdf_bound(perfect, (0, 200), ONE, 0.05) == pytest.approx(177.34, abs=0.01)
    assert rate_bound(np.ones(100), 0 * ONE, 0.05) == pytest.approx(0.05 ** (1 / 100))
    assert rate_bound(np.zeros(100), ONE, 0.05) == 0


@pytest.mark.parametrize("bound", ["betting", "hoeffding"])
@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        (lambda rng, shape: rng.random(shape) < 0.5, 0.5),
        (lambda rng, shape: 0.9 * (rng.random(shape) > 0.01), 0.891),  # Often shows no variance at all.
        (lambda rng, shape: rng.beta(2, 18, shape), 0.1),
    ],
)
def test_bounds_cover_a_known_mean_at_their_stated_rate(bound, draw, mean):
    lower, upper = mean_bounds(draw(np.random.default_rng(0), (100, 400)).astype(float), 0.1, bound)
    assert (lower > mean).mean() <= 0.1
    assert (upper < mean).mean() <= 0.1
    assert np.median(upper - lower) < 0.3


@pytest.mark.parametrize("bound", ["betting", "hoeffding"])
def test_bounds_hold_for_one_who_stops_when_they_look_best(bound):
    x_MA = np.random.default_rng(0).integers(2, size=(1000, 200)).astype(float)
    counts = np.geomspace(2, 1000, 40).astype(int)
    lower = np.max([score_bounds(x_MA[:n], x_MA[:n], 0.2, bound, 1000)[0] for n in counts], axis=0)
    assert 0.02 < (lower > 0.5).mean() <= 0.2
    # A bound that is made for one count fails this.
    naive = np.max([x_MA[:n].mean(axis=0) - bounds.hoeffding_margin(n, 0.2) for n in counts], axis=0)
    assert (naive > 0.5).mean() > 0.2


def test_binning_only_lowers_the_betting_bound_and_by_little():
    x, bets = np.random.default_rng(0).normal(0.6, 0.003, 5000), np.array(bounds._BETS)[:, None]
    exact = brentq(
        lambda mean: logsumexp(np.log1p(bets * (x / mean - 1)).sum(1)) - math.log(len(bets) / 0.01), 0.1, 0.9
    )
    (lower,), _ = mean_bounds(x[:, None], 0.01, "betting")
    assert exact - 1e-5 < lower <= exact
    assert x.mean() - lower < bounds.hoeffding_margin(5000, 0.01) / 10


def test_a_threshold_rules_radius_is_approached_but_never_passed():
    """The smoothed choice flips exactly at the threshold, so this is where the radius formula is tight."""
    rng = np.random.default_rng(0)
    for distance in np.linspace(0.01, 0.2, 40):
        above = distance + 0.1 * rng.standard_normal(10_000) > 0
        scores = np.stack([above, ~above], axis=1).astype(float)
        radius = action_radius(*mean_bounds(scores, 0.05 / 80, "betting"), 0, 0.1)
        assert distance - 0.025 < radius <= distance


def test_radii_round_down_by_under_one_percent():
    radii = np.geomspace(1e-5, 2, 1000)
    assert np.all((radii / 1.0101 < round_down(radii, 0.5)) & (round_down(radii, 0.5) <= radii))
    assert round_down(np.array([0, 1e-9, 99]), 0.5).tolist() == [0, 0, 2.5]


def test_return_bounds_cover_the_best_attack_along_their_whole_curve():
    """A score that rises with one Gaussian is hurt most by shifting it, so the truth has a closed form."""
    rng = np.random.default_rng(0)
    failures = np.zeros(6)
    for _ in range(100):
        noise = 1 + rng.standard_normal(400)
        mean, median, rate = ndtr((1 - SHIFTS) / math.sqrt(2)), ndtr(1 - SHIFTS), ndtr(1 - SHIFTS)
        gaps = [
            mean - cdf_bound(ndtr(noise), (0, 1), SHIFTS, 0.1),
            mean - expectation_bound(ndtr(noise), (0, 1), SHIFTS, 0.1, "betting"),
            median - median_bound(ndtr(noise), (0, 1), SHIFTS, 0.1),
            mean - level_bound(ndtr(noise), (0, 1), SHIFTS, 0.1),
            (rate + ndtr(2 - SHIFTS)) / 2 - level_bound(np.digitize(noise, [-1, 0]), (0, 2), SHIFTS, 0.1) / 2,
            rate - rate_bound(noise > 0, SHIFTS, 0.1),
        ]
        failures += np.min(gaps, axis=1) < 0
        assert max(gap[0] for gap in gaps) < 0.15
    assert failures.max() <= 15


def test_levels_are_bounded_by_clopper_and_pearson():
    perfect = np.full(10_000, 200.0)
    chance = (0.05 * 0.5 / zeta(1.5)) ** (1 / 10_000)
    assert level_bound(perfect, (0, 200), 2 * ONE, 0.05) == pytest.approx(200 * ndtr(ndtri(chance) - 2))
    # With 100 short of the top, sharing among the 200 levels is what gives most.
    some_short = np.where(np.arange(10_000) < 100, 0.0, 200.0)
    chance = betaincinv(9900, 101, 0.05 * 0.4 / 200)
    assert level_bound(some_short, (0, 200), ONE, 0.05) == pytest.approx(200 * ndtr(ndtri(chance) - 1))
    assert (
        level_bound(perfect, (0, 200), 2 * ONE, 0.05)
        > 180
        > 120
        > cdf_bound(perfect, (0, 200), 2 * ONE, 0.05)
    )
