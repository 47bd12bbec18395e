"""The engine plays both armies alike, as agents or under orders."""

import numpy as np
import pytest

from parl_apps.envs.battle.battles import Battles
from parl_apps.envs.battle.heuristic import AttackNearest
from parl_apps.envs.battle.maps import map_names
from parl_apps.envs.battle.orders import ATTACK, ATTACK_MOVE, HALT, HOLD, MOVE
from parl_apps.envs.settings import GameSettings

EVEN = ["3m", "8m", "25m", "MMM", "2s3z", "3s5z", "1c3s5z", "bane_vs_bane"]
EVEN += [f"{race}_{n}_vs_{n}" for race in ("protoss", "terran", "zerg") for n in (5, 10, 20)]
STOP, NORTH, EAST, FIRST_TARGET = 1, 2, 4, 6


def begin(name, n_envs, by_agents=(True, True)):
    battles = Battles(GameSettings(env=f"battle:{name}"), n_envs)
    battles.reset(np.ones(n_envs, bool), np.arange(n_envs), by_agents)
    return battles


def views(step):
    return step.obs_ENO, step.state_ES, step.mask_ENA


def test_which_maps_are_even():
    assert [name for name in map_names() if begin(name, 1).is_even] == EVEN


@pytest.mark.parametrize("name", EVEN)
def test_on_an_even_map_both_armies_first_see_the_same(name):
    battles = begin(name, 16)
    assert battles.specs[0] == battles.specs[1]
    np.testing.assert_equal(views(battles.steps[0]), views(battles.steps[1]))


@pytest.mark.parametrize("name", ["MMM", "2s3z", "bane_vs_bane", "protoss_5_vs_5"])
def test_against_the_stock_ai_either_army_sees_the_maps_own_start(name):
    ours, theirs = begin(name, 16, (True, False)).steps[0], begin(name, 16, (False, True)).steps[1]
    np.testing.assert_allclose(ours.state_ES, theirs.state_ES, atol=0.01)
    assert (abs(ours.state_ES - theirs.state_ES) < 1e-5).mean() > 0.9  # The order of play is drawn by index.


@pytest.mark.parametrize("name", ["3m", "MMM", "bane_vs_bane"])
def test_the_same_moves_keep_the_views_alike(name):
    battles = begin(name, 2)
    for action in (EAST, EAST, NORTH):
        for army in range(2):
            battles.act(army, np.full(battles.steps[army].reward_EN.shape, action))
        battles.advance()
    ours, theirs = battles.steps
    assert abs(ours.state_ES - begin(name, 2).steps[0].state_ES).max() > 0.03
    np.testing.assert_allclose(ours.state_ES, theirs.state_ES, atol=0.02)


@pytest.mark.parametrize("name", ["3m", "2s3z", "MMM", "terran_5_vs_5"])
def test_the_heuristic_against_itself_wins_half_and_each_is_paid_its_own_reward(name):
    battles, return_2E = begin(name, 256), np.zeros((2, 256))
    memories = [np.zeros((256, battles.specs[0].n_agents, 1), np.float32)] * 2
    while battles.live_E.any():
        for army in range(2):
            action_EN, memories[army] = AttackNearest(battles, army).act(
                battles.steps[army], memories[army], None
            )
            battles.act(army, action_EN)
        battles.advance()
        return_2E += [step.reward_EN[:, 0] for step in battles.steps]
    won_2E = np.array([step.measures["win_rate"] for step in battles.steps], bool)
    assert won_2E.sum() > 128 and not won_2E.all(0).any()
    assert won_2E[0].sum() / won_2E.sum() == pytest.approx(0.5, abs=0.1)
    assert return_2E[won_2E].mean() > 17 > return_2E[~won_2E].mean()


@pytest.mark.parametrize("army", range(2))
def test_an_attack_hits_the_foe_whose_row_it_names(army):
    battles = begin("5m_vs_6m", 8)
    assert [spec.n_agents for spec in battles.specs] == [5, 6]
    battles.units_EU["x"][:, battles.armies[1]] -= 11
    battles.observe()
    action_EN = np.full(battles.steps[army].reward_EN.shape, STOP)
    action_EN[:, 0] = FIRST_TARGET + 2
    battles.act(army, action_EN)
    battles.act(1 - army, np.full(battles.steps[1 - army].reward_EN.shape, STOP))
    battles.advance()
    health_EM = battles.steps[army].obs_ENO[:, 0, 8::5][:, : battles.layouts[army].n_enemies]
    assert (health_EM < 1).nonzero()[1].tolist() == [2] * 8
    assert len(np.unique(battles.in_view(army), axis=0)) > 1, "foes are listed as the game lists them"


@pytest.fixture(params=range(2))
def ordered(request, tmp_path):
    """Two of the game's own marines at x 10 and 8, and three idle agents: in range, near and far."""
    army, path = request.param, tmp_path / "orders.yaml"
    own, agents = ([{"unit": "marine", "at": [x, 16]} for x in xs] for xs in ((10, 4), (15, 16.1, 28)))
    path.write_text(f"allies: {(own, agents)[army]}\nenemies: {(agents, own)[army]}\n".replace("'", ""))
    battles = begin(path, 1, (army == 1, army == 0))
    units = battles.units_EU[0]
    index = {x: int(abs(units["x"] - x).argmin()) for x in (10, 4, 15, 16.1, 28)}

    def play(kind, steps=1, target=10, x=0, y=0):
        battles.order_EU[0, index[10]] = kind, index[target], x, y
        for _ in range(steps):
            battles.order_EU["kind"][0, index[4]] = HOLD
            battles.act(1 - army, battles.steps[1 - army].mask_ENA.argmax(2))
            battles.advance()
        return units[index[10]], [float(units["health"][index[x]]) for x in (15, 16.1, 28)]

    return play


def test_a_move_ignores_foes_and_then_the_unit_halts(ordered):
    unit, health = ordered(MOVE, 3, x=10, y=20)
    assert unit["y"] == pytest.approx(16 + 3 * 1.125, abs=0.2) and health == [45] * 3
    assert not ordered(0, 2)[0]["obeys"]


def test_an_attack_keeps_to_its_target_however_far(ordered):
    assert ordered(ATTACK, 30, target=28)[1][2] == 0
    unit, health = ordered(ATTACK, 1, target=4)
    assert unit["health"] == 45 and health[0] == 45, "a friend is no target"


def test_a_unit_that_holds_fires_only_at_those_in_range(ordered):
    unit, health = ordered(HOLD, 30)
    assert health == [0, 45, 45] and unit["x"] == pytest.approx(10, abs=0.15)


def test_a_halted_unit_goes_for_whom_it_notices(ordered):
    assert ordered(HALT, 60)[1] == [0, 0, 45]


def test_an_attack_move_fights_on_its_way_and_may_be_repeated(ordered):
    for _ in range(60):
        _, health = ordered(ATTACK_MOVE, x=24, y=16)
    assert health == [0, 0, 0]
