import numpy as np
import pytest

from parl_apps.errors import UserError
from parl_apps.replay.episodes import EpisodeReplay
from parl_apps.replay.sampler import Sampler
from parl_apps.replay.transitions import TransitionReplay
from parl_apps.rollout.collector import Collector
from tests.tasks.probes import Clock


def test_places_are_drawn_by_their_priorities_and_new_ones_get_the_highest():
    sampler = Sampler(6)
    sampler.hand_back(np.array([0, 0, 1, 2]), np.array([1.0, 3, 4, 0]), np.arange(5))
    sampler.renew(np.array([4, 5]), np.array([False, True]))
    place, weight = sampler.draw(28_000, np.random.default_rng(0))
    assert np.bincount(place) / 2000 == pytest.approx([2, 4, 0, 4, 0, 4], abs=0.15)
    assert (weight == np.where(place == 0, 1, 0.5)).all()
    with pytest.raises(UserError, match="negative"):
        sampler.hand_back(np.array([0]), np.array([-1.0]), np.arange(5))


BUFFERS = {
    "episodes": lambda spec: EpisodeReplay(spec, 8, capacity=20),
    "transitions": lambda spec: TransitionReplay(spec, 8, 200, n_step=1, gamma=1),
}


@pytest.mark.parametrize("kind", BUFFERS)
def test_a_prioritised_buffer_serves_only_what_it_holds_under_lasting_numbers(kind):
    env = Clock(lambda clock, action: rng.random((8, 1)) + 1, n_agents=2)
    rng, collector, rewards = np.random.default_rng(0), Collector(env, 8, 0), {}
    replay, stale, n_rows = BUFFERS[kind](env.spec), None, 0
    for _ in range(12):
        replay.add(collector.collect(lambda _, memory: (np.zeros((8, 2), int), memory, {}), 5, rng)[0])
        if stale:
            replay.prioritise(stale, rng.random(n_rows))
        restored = BUFFERS[kind](env.spec)
        restored.restore(replay.snapshot())
        batch, again = (each.sample(600, np.random.default_rng(1)) for each in (replay, restored))
        np.testing.assert_equal(vars(batch), vars(again))
        ids, reward = (
            (batch.episode_R, batch.reward_R) if kind == "episodes" else (batch.step_B, batch.reward_B)
        )
        for number, first_reward in zip(ids[:600], reward, strict=False):
            assert rewards.setdefault(number, first_reward) == first_reward >= 1
        stale, n_rows = batch, len(ids)
    assert len(rewards) > 3 * len(set(ids))
    with pytest.raises(UserError, match="a priority for each row"):
        replay.prioritise(batch, np.ones(3))
