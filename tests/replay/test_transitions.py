from dataclasses import astuple

import numpy as np
import pytest

from parl_apps.envs.contract import EnvSpec
from parl_apps.replay.trajectory import Trajectory
from parl_apps.replay.transitions import TransitionReplay

VECTORS = EnvSpec("probe", "Probe", n_agents=1, obs_shape=(1,), n_actions=2, max_steps=99)
PIXELS = EnvSpec("probe", "Probe", n_agents=1, obs_shape=(3, 2, 2), n_actions=2, max_steps=99, pixels=True)


def rows(*slots, first=0, spec=VECTORS):
    """One letter a row: `o` opens, `-` goes on, `T` closes a finished game and `c` one that was cut short.

    A row's observation and reward are its number, plus 100 per slot and 1000 per agent.
    """
    kind_TE = np.array([list(slot) for slot in slots]).T
    t, e, n = np.indices((*kind_TE.shape, spec.n_agents))
    number_TEN = first + t + 100 * e + 1000 * n
    obs_TENO = number_TEN[..., None].astype(np.float32)
    return Trajectory(
        obs_TENO=np.tile(obs_TENO[..., None, None], (2, 2)).astype(np.uint8) if spec.pixels else obs_TENO,
        state_TES=np.zeros((*kind_TE.shape, 0), np.float32),
        mask_TENA=np.stack([number_TEN % 2 == 0, number_TEN % 2 == 1], axis=-1),
        action_TEN=number_TEN % 2 if spec.discrete else np.tile(obs_TENO / 8, 2),
        reward_TEN=number_TEN.astype(np.float32),
        opening_TE=kind_TE == "o",
        closing_TE=np.isin(kind_TE, ["T", "c"]),
        terminated_TE=kind_TE == "T",
    )


def filled(*slots, spec=VECTORS, capacity=100, n_step=1):
    replay = TransitionReplay(spec, len(slots), capacity, n_step=n_step, gamma=0.5)
    replay.add(rows(*slots, spec=spec))
    return replay


def contents(replay):
    """Every transition as (observation, reward, discount, next observation)."""
    batch = replay.sample(2000, np.random.default_rng(0))
    found = set(
        zip(batch.obs_BO[:, 0], batch.reward_B, batch.discount_B, batch.next_obs_BO[:, 0], strict=True)
    )
    assert len(found) == len(replay)
    return found


def test_only_a_time_limit_is_bootstrapped_through():
    assert contents(filled("o-To-c")) == {(0, 0, 0.5, 1), (1, 1, 0, 2), (3, 3, 0.5, 4), (4, 4, 0.5, 5)}


def test_n_step_returns_stop_at_the_episode_end():
    assert contents(filled("o---To-c", n_step=3)) == {
        (0, 0 + 1 / 2 + 2 / 4, 1 / 8, 3),
        (1, 1 + 2 / 2 + 3 / 4, 0, 4),
        (2, 2 + 3 / 2, 0, 4),
        (3, 3, 0, 4),
        (5, 5 + 6 / 2, 1 / 4, 7),
        (6, 6, 1 / 2, 7),
    }


def test_no_transition_crosses_a_crash():
    assert contents(filled("o--oT", n_step=5)) == {(0, 0.5, 0.25, 2), (1, 1, 0.5, 2), (3, 3, 0, 4)}


def test_a_return_grows_when_the_next_rows_arrive():
    replay = filled("o-", n_step=2)
    assert contents(replay) == {(0, 0, 0.5, 1)}
    replay.add(rows("T", first=2))
    assert contents(replay) == {(0, 0.5, 0, 2), (1, 1, 0, 2)}


def test_every_agent_of_every_slot_is_replayed_with_its_own_unrounded_action():
    spec = EnvSpec("probe", "Probe", 2, (1,), 2, 99, action_bounds=((0, 0), (200, 200)))
    replay = filled("oTo", "o-c", spec=spec)
    assert {obs for obs, *_ in contents(replay)} == {0, 100, 101, 1000, 1100, 1101}
    batch = replay.sample(50, np.random.default_rng(0))
    np.testing.assert_array_equal(batch.action_B, np.tile(batch.obs_BO / 8, 2))
    np.testing.assert_array_equal(batch.next_obs_BO, batch.obs_BO + 1)


def test_the_mask_is_the_one_at_the_next_observation():
    batch = filled("o------", n_step=3).sample(50, np.random.default_rng(0))
    np.testing.assert_array_equal(batch.next_mask_BA.argmax(axis=1), batch.next_obs_BO[:, 0] % 2)
    np.testing.assert_array_equal(batch.action_B, batch.obs_BO[:, 0] % 2)


@pytest.mark.parametrize("chunk", [1, 2, 4, 5, 20])
def test_a_full_buffer_keeps_the_newest_and_never_joins_them_to_the_oldest(chunk):
    replay = TransitionReplay(VECTORS, 1, 3, n_step=2, gamma=0.5)
    for first in range(0, 20, chunk):
        replay.add(rows(("o" + "-" * 19)[first : first + chunk], first=first))
    assert contents(replay) == {(16, 24.5, 0.25, 18), (17, 26, 0.25, 19), (18, 18, 0.5, 19)}


def stacks(replay):
    batch = replay.sample(500, np.random.default_rng(0))
    assert batch.obs_BO.dtype == np.uint8 and batch.obs_BO.shape == (500, *PIXELS.obs_shape)
    return set(
        zip(map(tuple, batch.obs_BO[..., 0, 0]), map(tuple, batch.next_obs_BO[..., 0, 0]), strict=True)
    )


def test_frames_are_restacked_within_their_own_episode():
    assert stacks(filled("o--To-", spec=PIXELS)) == {
        ((0, 0, 0), (0, 0, 1)),
        ((0, 0, 1), (0, 1, 2)),
        ((0, 1, 2), (1, 2, 3)),
        ((4, 4, 4), (4, 4, 5)),
    }


def test_a_stack_never_takes_an_overwritten_frame():
    replay = filled("o---", "o---", spec=PIXELS, capacity=4)
    replay.add(rows("---", "---", first=4, spec=PIXELS))
    assert stacks(replay) == {((t - 2, t - 1, t), (t - 1, t, t + 1)) for t in (4, 5, 104, 105)}


def test_a_frame_is_stored_once_as_bytes_and_the_size_is_known_beforehand():
    atari = EnvSpec("probe", "Probe", 1, (4, 84, 84), 6, 99, pixels=True)
    assert TransitionReplay(atari, 8, 10**9, n_step=1, gamma=1).full_bytes == pytest.approx(
        1e9 * 84**2, rel=0.01
    )
    full = filled("o" + "-" * 20, spec=PIXELS, capacity=5)
    assert sum(array.nbytes for array in full.snapshot().values()) == full.full_bytes + 8


@pytest.mark.parametrize("capacity", [6, 100])
def test_a_restored_buffer_goes_on_exactly(capacity):
    original = filled("o-To--", "o--co-", capacity=capacity, n_step=3)
    restored = TransitionReplay(VECTORS, 2, capacity, n_step=3, gamma=0.5)
    restored.restore(original.snapshot())
    batches = []
    for replay in (original, restored):
        replay.add(rows("-T", "o-", first=6))
        batches.append(astuple(replay.sample(64, np.random.default_rng(1))))
    np.testing.assert_equal(*batches)


def test_sampling_nothing_is_an_error_and_not_a_hang():
    with pytest.raises(ValueError, match="no transition"):
        filled("o").sample(1, np.random.default_rng(0))


def test_noise_is_added_after_scaling_and_apart_for_both_observations():
    batch = filled("o---", spec=PIXELS).sample(2000, np.random.default_rng(0))
    noisy = batch.as_network_input(0.1, np.random.default_rng(0))
    noise, next_noise = noisy.obs_BO - batch.obs_BO / 255, noisy.next_obs_BO - batch.next_obs_BO / 255
    assert noisy.obs_BO.dtype == np.float32
    assert (noise.std(), next_noise.std(), (noise * next_noise).mean()) == pytest.approx(
        (0.1, 0.1, 0), abs=0.002
    )
