import math
import sys
from dataclasses import dataclass

import numpy as np
import pytest

from parl_apps.certify import search as search_module
from parl_apps.certify.search import Search, openings

END = None
SIZES = [0, 0.5, 1, 1.5, 2, 2.5, 3, 99]


@dataclass
class Table:
    """For each state, each action's radius, reward and next state."""

    rows: dict

    def step(self, state, action):
        _, reward, following = self.rows[state][action]
        return following, reward

    def radii(self, state, size):
        return [radius for radius, _, _ in self.rows[state]]

    def worst(self, state, steps, epsilon):
        if state is END or steps == 0:
            return 0
        allowed = [row for row in self.rows[state] if row[0] <= epsilon]
        return min(reward + self.worst(following, steps - 1, epsilon) for _, reward, following in allowed)


class Grudging(Table):
    """Says of each radius no more than it must."""

    def radii(self, state, size):
        return [min(radius, size + 0.5) for radius in super().radii(state, size)]


def random_table(seed):
    """Few states and few radii, so that paths merge and thresholds tie."""
    rng = np.random.default_rng(seed)
    n_states, n_actions, lowest = rng.integers(2, 7), rng.integers(2, 4), int(rng.choice([-3, 0, 1]))
    rows = {}
    for state in range(n_states):
        radii = rng.permutation([0, *rng.choice(4, n_actions - 1, p=[0.15, 0.35, 0.3, 0.2])])
        rows[state] = [
            (
                int(radius),
                int(rng.integers(lowest, 5)),
                END if rng.random() < 0.1 else int(rng.integers(n_states)),
            )
            for radius in radii
        ]
    return (
        (Grudging if seed % 2 else Table)(rows),
        int(rng.integers(1, 7)),
        lowest if rng.random() < 0.8 else -math.inf,
    )


def finish(search):
    while not search.finished:
        search.advance()
    return search.curve()


def claimed(curve, epsilon):
    return next((total for end, total in curve if epsilon < end), -math.inf)


def solve(rows, horizon, lowest_reward=-math.inf):
    return finish(Search(Table(rows), 0, horizon, lowest_reward))


def assert_true_so_far(search, truth):
    curve = search.curve()
    for epsilon, worst in zip(SIZES, truth, strict=True):
        assert (
            claimed(curve, epsilon) == worst
            if epsilon < search.exact_below
            else claimed(curve, epsilon) <= worst
        )


def test_equals_brute_force_and_is_true_wherever_it_stops():
    for seed in range(500):
        table, horizon, lowest = random_table(seed)
        truth = [table.worst(0, horizon, epsilon) for epsilon in SIZES]
        search = Search(table, 0, horizon, lowest)
        while not search.finished:
            assert_true_so_far(search, truth)
            search.advance()
        assert [claimed(search.curve(), epsilon) for epsilon in SIZES] == truth, seed


def test_the_first_steps_are_bounded_wherever_it_stops():
    n_exact = 0
    for seed in range(150):
        table, horizon, lowest = random_table(seed)
        truths = {steps: [table.worst(0, steps, size) for size in SIZES] for steps in openings(horizon)}
        assert sum(truths) < horizon
        search = Search(table, 0, horizon, lowest)
        while not search.finished:
            for steps, truth in truths.items():
                assert all(np.less_equal([claimed(search.curve(steps), size) for size in SIZES], truth))
            if search.opening and search.exact_below == 0 and not search._drops:
                assert claimed(search.curve(search.opening), 0) == truths[search.opening][0]
                n_exact += 1
            search.advance()
    assert n_exact > 100


@pytest.mark.parametrize("seed", range(12))
def test_ctrl_c_on_any_line_leaves_a_true_curve(seed):
    table, _, lowest = random_table(seed)
    truth = [table.worst(0, 3, epsilon) for epsilon in SIZES]
    lines_left = 0

    def interrupt(frame, event, argument):
        nonlocal lines_left
        lines_left -= event == "line" and frame.f_code.co_filename == search_module.__file__
        if lines_left < 0:
            raise KeyboardInterrupt
        return interrupt

    tracer = sys.gettrace()
    for lines in range(0, 400, 2):
        search, lines_left = Search(table, 0, 3, lowest), lines + seed % 2
        try:
            sys.settrace(interrupt)
            finish(search)
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(tracer)
        assert_true_so_far(search, truth)


def test_an_action_that_ends_the_episode_counts():
    assert solve({0: [(0, 1, 0), (0, 0, END)]}, 5, 0) == [(math.inf, 0)]


def test_a_return_holds_strictly_below_its_radius():
    assert solve({0: [(0, 1, 0), (0.25, 0, END)]}, 5, 0) == [(0.25, 5), (math.inf, 0)]


def test_tied_radii_are_all_followed():
    assert solve({0: [(0, 2, END), (1, 1, END), (1, 0, END)]}, 1, 0) == [(1, 2), (math.inf, 0)]


def test_a_state_reached_again_with_less_reward_branches_again():
    rows = {0: [(0, 1, 1), (1, 0, 1)], 1: [(0, 1, END), (2, 0, END)]}
    assert solve(rows, 2, 0) == [(1, 2), (2, 1), (math.inf, 0)]


def test_a_path_that_is_ahead_can_still_fall_behind():
    rows = {0: [(0, 1, END), (1, 2, 1)], 1: [(0, -4, END), (0, -4, END)]}
    assert solve(rows, 2, -4) == [(1, 1), (math.inf, -2)]


def test_a_pruned_state_is_not_remembered_as_worthless():
    rows = {0: [(0, 3, END), (1, 5, 1), (2, 0, 1)], 1: [(0, 2, END)] * 3}
    assert solve(rows, 2, 0) == [(2, 3), (math.inf, 2)]


def test_long_horizons_need_no_recursion():
    assert solve({0: [(0, 1, 0), (1, 1, 0)]}, 5000, 0) == [(math.inf, 5000)]


def test_a_branch_is_stepped_only_once_it_is_reached():
    class Watched(Table):
        def step(self, state, action):
            assert action == 0
            return super().step(state, action)

    search = Search(Watched({0: [(0, 1, 0), (1, 0, 0)]}), 0, 10, 0)
    while search.exact_below < 1:
        search.advance()
    assert search.curve()[0] == (1, 10)
