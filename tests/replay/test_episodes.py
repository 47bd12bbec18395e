import dataclasses
import tracemalloc

import numpy as np
import pytest

from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError
from parl_apps.replay.episodes import EpisodeReplay
from parl_apps.replay.trajectory import Trajectory

SPEC = EnvSpec("toy", "a toy", n_agents=2, obs_shape=(37,), n_actions=3, max_steps=9, state_size=4)
SLOTS = 3


def make_replay(spec=SPEC, capacity=1000, max_bytes=10**9):
    return EpisodeReplay(spec, SLOTS, capacity=capacity, max_bytes=max_bytes, min_episodes=2, max_batch=300)


def random_play(n_rows, seed=0):
    """A trajectory, and its whole episodes in order of ending: (slot, first row, length, terminated).

    The state's first two values are its row and slot.
    """
    rng = np.random.default_rng(seed)
    obs = rng.choice(np.array([0, 0, 1, -1, 0.1, 7e30, 1e-42], np.float32), (n_rows, SLOTS, 2, 37))
    state = rng.random((n_rows, SLOTS, 4), np.float32)
    state[..., 0], state[..., 1] = np.indices((n_rows, SLOTS))
    opening, closing, terminated = np.zeros((3, n_rows, SLOTS), bool)
    whole = []
    for slot in range(SLOTS):
        row = 0
        while row < n_rows:
            length, fate = int(rng.integers(1, 10)), rng.choice(["ended", "cut short", "crashed"])
            opening[row, slot] = True
            if fate != "crashed" and row + length < n_rows:
                closing[row + length, slot], terminated[row + length, slot] = True, fate == "ended"
                whole.append((slot, row, length, fate == "ended"))
            row += length + (fate != "crashed")
    mask, action = rng.random((n_rows, SLOTS, 2, 3)) < 0.5, rng.integers(3, size=(n_rows, SLOTS, 2))
    reward = rng.random((n_rows, SLOTS, 1), np.float32).repeat(2, axis=2)
    trajectory = Trajectory(obs, state, mask, action, reward, opening, closing, terminated)
    return trajectory, sorted(whole, key=lambda episode: (episode[1] + episode[2], episode[0]))


def rows(trajectory, start, stop):
    return Trajectory(
        *(field[start:stop] for field in vars(trajectory).values() if isinstance(field, np.ndarray))
    )


def assert_holds(replay, trajectory, episodes):
    batch = replay.sample(len(replay), np.random.default_rng(0))
    t, slot = batch.state_RS[:, :2].T.astype(int)
    expected = [(s, first + i) for s, first, length, ended in episodes for i in range(length + (not ended))]
    assert sorted(zip(slot, t, strict=True)) == sorted(expected)
    assert batch.n_transitions == sum(length for _, _, length, _ in episodes)
    assert np.array_equal(batch.obs_RNO, trajectory.obs_TENO[t, slot])
    assert np.array_equal(batch.mask_RNA, trajectory.mask_TENA[t, slot])
    assert np.array_equal(batch.acted_R, ~trajectory.closing_TE[t, slot])
    assert np.array_equal(batch.action_RN[batch.acted_R], trajectory.action_TEN[t, slot][batch.acted_R])
    assert np.array_equal(batch.reward_R, trajectory.reward_TEN[t, slot, 0])
    later = batch.previous_R >= 0
    assert np.array_equal(later, ~trajectory.opening_TE[t, slot])
    assert np.array_equal(batch.state_RS[batch.previous_R[later], :2], batch.state_RS[later, :2] - [1, 0])
    for before, start, stop in zip(*(batch.first_row_T[i:] for i in range(3)), strict=False):
        assert batch.previous_R[start:stop].tolist() == list(range(before, before + stop - start))


@pytest.mark.parametrize("round_rows", [1, 7, 200])
def test_whole_episodes_come_back_exactly_without_padding_or_crashes(round_rows):
    trajectory, episodes = random_play(200)
    replay = make_replay()
    for start in range(0, 200, round_rows):
        replay.add(rows(trajectory, start, start + round_rows))
    assert_holds(replay, trajectory, episodes)


def test_the_oldest_episodes_go_first():
    trajectory, episodes = random_play(200)
    replay = make_replay(capacity=5)
    replay.add(trajectory)
    assert_holds(replay, trajectory, episodes[-5:])


@pytest.mark.parametrize("max_bytes", [1, 20_000])
def test_a_memory_limit_drops_old_episodes_and_says_so_once(max_bytes, caplog):
    trajectory, episodes = random_play(200)
    replay = make_replay(max_bytes=max_bytes)
    replay.add(trajectory)
    assert 2 <= len(replay) < len(episodes)
    assert_holds(replay, trajectory, episodes[-len(replay) :])
    assert caplog.text.count("--replay-memory-mb") == 1


@pytest.mark.parametrize("cut", [1, 50, 131])
def test_a_snapshot_holds_unfinished_episodes_too(cut):
    trajectory, episodes = random_play(140)
    first, second = make_replay(max_bytes=20_000), make_replay(max_bytes=20_000)
    first.add(rows(trajectory, 0, cut))
    second.restore(first.snapshot())
    for replay in (first, second):
        replay.add(rows(trajectory, cut, 140))
    snapshots = first.snapshot(), second.snapshot()
    for each in snapshots:  # Where the words wrap round is no part of what is held.
        each["words"] = np.concatenate([each.pop("before_wrap"), each.pop("after_wrap")])
    np.testing.assert_equal(*snapshots)
    assert_holds(second, trajectory, episodes[-len(first) :])


def test_full_bytes_bounds_what_it_keeps():
    trajectory, _ = random_play(400)
    make_replay().add(trajectory)  # compile first
    tracemalloc.start()
    replay = make_replay(max_bytes=100_000)
    assert tracemalloc.get_traced_memory()[0] < 10_000
    replay.add(trajectory)
    replay.sample(1, np.random.default_rng(0))
    arrays = tracemalloc.take_snapshot().filter_traces(
        [tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)]
    )
    tracemalloc.stop()
    assert sum(trace.size for trace in arrays.traces) == pytest.approx(replay.full_bytes, abs=2000)


def test_an_episode_past_the_games_limit_is_refused():
    with pytest.raises(UserError, match="past 4 steps"):
        make_replay(dataclasses.replace(SPEC, max_steps=4)).add(random_play(100)[0])
