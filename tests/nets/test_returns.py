import numpy as np
import pytest

from parl_apps.nets.returns import best_actions, lambda_returns


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("td_lambda", "expected"),
    [(0.0, [16, 22, 28, 4, 50]), (1.0, [15, 4, 28, 4, 50]), (0.5, [15.5, 13, 28, 4, 50])],
)
def test_returns_worked_by_hand(td_lambda, expected):
    # Rows 0, 2, 4 are cut short by a time limit; rows 1, 3 really end.
    reward, value = floats(1, 2, 3, 4, 999), floats(10, 20, 30, 40, 50)
    previous, acted = np.array([-1, -1, 0, 1, 2]), np.array([True, True, True, True, False])
    assert (
        lambda_returns(reward, value[:, None], previous, acted, gamma=0.5, td_lambda=td_lambda)[:, 0].tolist()
        == expected
    )


def test_the_best_action_is_the_best_available_one():
    q = floats([9, -2, -1], [1, 2, 3])
    assert best_actions(q, floats([0, 1, 1], [0, 0, 0])).tolist() == [2, 0]
    assert best_actions(q[None], floats([[0, 1, 1], [0, 0, 0]])).tolist() == [[2, 0]]


def test_rows_that_do_not_go_together_are_refused():
    one, settings = floats(1, 1), {"gamma": 1, "td_lambda": 1}
    with pytest.raises(ValueError, match="shapes"):
        lambda_returns(one, one, np.array([-1, 0]), one, **settings)
    with pytest.raises(ValueError, match="earlier row"):
        lambda_returns(one, one[:, None], np.array([-1, 7]), one, **settings)
    with pytest.raises(ValueError, match="shape"):
        best_actions(np.ones((2, 3), "f"), np.ones((3, 3)))


def test_the_best_action_is_the_first_of_numpys_among_many():
    rng = np.random.default_rng(0)
    q, mask = rng.integers(-9, 0, (50, 3, 37)).astype("f"), rng.random((50, 3, 37)) < 0.2
    q[rng.random(q.shape) < 0.1] = np.nan
    assert np.array_equal(best_actions(q, mask), np.where(mask & ~np.isnan(q), q, -np.inf).argmax(2))
