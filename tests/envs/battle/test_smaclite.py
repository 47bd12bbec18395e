"""The translation between SMAClite and SMAC, on observations that are written out here."""

import numpy as np
import pytest

from benchmarks.fidelity.smaclite import by_map, named_team
from benchmarks.fidelity.smaclite_view import Placed, View, agent_order, enemy_order, has_won
from parl_apps.errors import UserError

ALIVE = [0, 1, 1, 1, 1, 1]
MOVES = ALIVE[2:]


def flat(*rows):
    return np.concatenate(rows).tolist()


def test_agents_are_numbered_by_type_then_x_then_y():
    places = [("medivac", 0, 0), ("marine", 2, 0), ("marine", 1, 5), ("marine", 1, 4), ("marauder", 9, 9)]
    assert agent_order([Placed(*place) for place in places]) == [4, 3, 2, 1, 0]


def test_an_enemy_takes_the_number_of_the_nearest_of_its_own_type():
    enemies = [Placed("stalker", 0, 0), Placed("zealot", 5, 0), Placed("zealot", 5, 3)]
    listed = [Placed("zealot", 0, 3), Placed("stalker", 5, 0), Placed("zealot", 0, 0)]
    assert enemy_order(enemies, listed) == [2, 0, 1]
    with pytest.raises(ValueError, match="different enemies"):
        enemy_order(enemies, listed[:2])


def test_rows_and_targets_are_renumbered_and_only_the_enemies_type_bits_swap():
    view = View([1, 2, 0], [2, 0, 1], [0, 1], [1, 0], [False] * 3, enemy_row=8, ally_row=8)
    stalker, zealot, unseen = [1, 0.5, 0.3, 0.4, 0.9, 0.8], [0, 0.8, 0.8, 0, 0.7, 0.6], [0] * 8
    first, last = [1, 0.1, 0.1, 0, 0.5, 0.4, 0, 1], [1, 0.2, 0, 0.2, 0.3, 0.2, 0, 1]
    obs_NO, mask_NA = np.zeros((3, 48)), np.zeros((3, 9))
    obs_NO[1] = flat([1, 0, 1, 1], stalker, [1, 0], unseen, zealot, [0, 1], first, last, [0.6, 0.1, 1, 0])
    mask_NA[1], mask_NA[[0, 2], 0] = [0, 1, 1, 0, 1, 1, 1, 0, 0], 1
    assert view.observations(obs_NO, mask_NA).tolist() == [
        flat([1, 0, 1, 1], zealot, [1, 0], stalker, [0, 1], unseen, last, first, [0.6, 0.1, 1, 0]),
        [0] * 48,
        [0] * 48,
    ]
    assert view.masks(mask_NA).tolist() == [[0, 1, 1, 0, 1, 1, 0, 1, 0], [1] + [0] * 8, [1] + [0] * 8]
    assert view.orders(np.array([7, 6, 3])) == [3, 6, 8]


def test_a_medivac_aims_at_agents_and_its_enemy_rows_show_that_mask():
    view = View([2, 1, 0], [0, 1, 2, 3], [], [], [False, False, True], enemy_row=5, ally_row=5)
    seen, unseen = [0.5, 0.5, 0, 1], [0] * 5
    near, far = [1, 0.1, 0.1, 0, 0.4], [1, 0.9, 0.9, 0, 0.6]
    obs_NO, mask_NA = np.zeros((3, 35)), np.zeros((3, 10))
    obs_NO[0] = flat(MOVES, [0, *seen], unseen, [1, *seen], [0, *seen], far, near, [1])
    mask_NA[0] = [*ALIVE, 0, 0, 1, 0]
    assert view.masks(mask_NA)[2].tolist() == [*ALIVE, 1, 0, 0, 0]
    shown = flat(MOVES, [1, *seen], unseen, [0, *seen], [0, *seen], near, far, [1])
    assert view.observations(obs_NO, mask_NA)[2].tolist() == shown
    assert view.orders(np.array([6, 9, 6])) == [8, 9, 6]


@pytest.mark.parametrize(
    ("agents", "enemies", "won"),
    [
        (["marine"], ["marine", "medivac"], None),
        (["marine"], [], True),
        (["marine"], ["medivac"], True),
        (["medivac"], ["marine"], False),
        (["medivac"], [], False),
        ([], [], False),
    ],
)
def test_a_battle_ends_by_smacs_rule(agents, enemies, won):
    assert has_won(agents, enemies) is won


def test_a_team_for_a_map_that_smaclite_lacks_is_refused():
    assert named_team("zoo:mmm2").map_name == "MMM2"
    with pytest.raises(UserError, match="zoo:3m plays battle:3m, and SMAClite has only"):
        named_team("zoo:3m")


def test_the_mean_leaves_out_maps_that_have_no_control():
    columns = ("map", "real win %", "win % here", "win % in SMAClite")
    scores = [("a", None, 90, 50), ("a", 100, 80, 10), ("a", 90, 60, 30), ("b", None, 10, 0)]
    *_, without, mean = by_map([dict(zip(columns, score, strict=True)) for score in scores])
    assert list(without.values()) == ["`b`", 10, 0, 0, None, None, None]
    assert list(mean.values())[1:] == [90, 50, None, 95, 70, 20]
