import numpy as np
import pytest
from scipy.stats import mannwhitneyu, trim_mean

from parl_apps.report.statistics import average_curve, interquartile_mean, mean, probability_of_improvement


def sample(*games):
    return [np.array(game, float) for game in games]


def test_iqm_drops_the_best_and_the_worst_quarter():
    assert interquartile_mean(sample([-900, 0, 1, 2, 3, 6, 7, 1000])).value == pytest.approx(3)


@pytest.mark.parametrize(("n_games", "n_runs"), [(1, 1), (1, 3), (1, 5), (1, 10), (3, 5), (2, 7)])
def test_iqm_is_the_trimmed_mean_when_games_have_as_many_runs(n_games, n_runs):
    scores = np.random.default_rng(n_runs).normal(size=(n_games, n_runs))
    assert interquartile_mean(list(scores)).value == pytest.approx(trim_mean(scores, 0.25, axis=None))


def test_a_game_with_more_runs_weighs_no_more():
    assert interquartile_mean(sample([0] * 2, [1] * 10)).value == pytest.approx(0.5)


def test_bootstrap_interval_of_three_runs():
    # A draw of three is all the lowest run, or all the highest, 1 time in 27: more than 2.5%.
    assert interquartile_mean(sample([1, 2, 6])).interval == pytest.approx([1, 6])


def test_bootstrap_interval_is_at_95_percent():
    # A draw holds Binomial(10, 1/2) wins, whose 2.5% and 97.5% points are 2 and 8.
    chance = probability_of_improvement(sample([0] * 5 + [1] * 5), sample([0.5, 0.5]))
    assert (chance.value, *chance.interval) == pytest.approx((0.5, 0.2, 0.8))


def test_runs_are_drawn_within_their_own_game():
    assert interquartile_mean(sample([0] * 4, [1] * 4)).interval == pytest.approx([0.5, 0.5])


def test_the_same_runs_in_any_order_give_the_same_interval():
    scores = np.random.default_rng(1).normal(size=9)
    assert interquartile_mean([scores]).interval == interquartile_mean([scores[::-1]]).interval


def test_improvement_counts_ties_half_and_averages_games():
    # Of 6 pairs in the first game, 3 are won and 2 tied; the second game is lost.
    ours, theirs = sample([1, 2, 3], [0, 0]), sample([1, 2], [5, 6])
    assert probability_of_improvement(ours[:1], theirs[:1]).value == pytest.approx(4 / 6)
    assert probability_of_improvement(ours, theirs).value == pytest.approx(2 / 6)
    assert probability_of_improvement(theirs, ours).value == pytest.approx(4 / 6)


def test_improvement_is_mann_and_whitneys_statistic():
    ours, theirs = np.split(np.random.default_rng(2).integers(0, 5, 17), [7])
    expected = mannwhitneyu(ours, theirs).statistic / 70
    assert probability_of_improvement([ours], [theirs]).value == pytest.approx(expected)


def test_one_run_has_no_interval():
    assert mean(np.array([0.7])).interval is None
    assert interquartile_mean(sample([1, 2, 3], [4])).interval is None
    assert probability_of_improvement(sample([1, 2, 3]), sample([0])).interval is None


def test_mean_has_students_interval():
    half = 4.30265 / 3**0.5  # two degrees of freedom, and a deviation of 1
    assert mean(np.array([1.0, 2, 3])).interval == pytest.approx([2 - half, 2 + half], abs=1e-4)
    assert mean(np.array([0.1, 0.9]), is_rate=True).interval == [0, 1]


def test_curves_are_averaged_only_where_all_have_data():
    x_X, points = average_curve([sample([0, 10, 20], [0, 1, 2]), sample([5, 45], [1, 9])], is_rate=False)
    assert x_X.tolist() == [5, 10, 20]
    assert [point.value for point in points] == pytest.approx([0.75, 1.5, 3])
    assert average_curve([sample([0, 1], [0, 1]), sample([2, 3], [0, 1])], is_rate=False)[1] == []
