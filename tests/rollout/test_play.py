import numpy as np
import pytest

from parl_apps.envs.contract import EnvSpec, Step
from parl_apps.errors import RunError
from parl_apps.rollout.collector import Collector
from parl_apps.rollout.episodes import NoisyPolicy, RandomPolicy, play_episodes
from parl_apps.rollout.seeds import Purpose, draw_seeds


class Countdown:
    """Shows its clock and pays 1 a step. `crashes` lists the calls of `step` at which slot 0 fails."""

    spec = EnvSpec("countdown", "countdown", n_agents=1, obs_shape=(1,), n_actions=3, max_steps=9)

    def __init__(self, n_envs, length_of=lambda seed: 2, crashes=()):
        self.length_of, self.crashes, self.calls = length_of, crashes, 0
        self.clock, self.length = np.zeros(n_envs, int), np.zeros(n_envs, int)
        self.crashed = np.zeros(n_envs, bool)

    def view(self, reward):
        n_envs = len(self.clock)
        return Step(
            self.clock.astype(np.float32).reshape(-1, 1, 1),
            np.zeros((n_envs, 0), np.float32),
            np.tile([True, False, True], (n_envs, 1, 1)),
            reward.astype(np.float32)[:, None],
            (self.clock >= self.length) & ~self.crashed,
            np.zeros(n_envs, bool),
            self.crashed.copy(),
        )

    def reset(self, which, seeds):
        self.clock[which], self.crashed[which] = 0, False
        self.length[which] = [self.length_of(seed) for seed in seeds[which]]
        return self.view(np.zeros(len(which)))

    def step(self, actions):
        live = self.clock < self.length
        self.clock += live
        self.crashed[0] |= self.calls in self.crashes
        self.calls += 1
        return self.view(live)


def count_steps(step, memory):
    """Its action is the number of steps that it remembers."""
    return memory[..., 0].astype(int), memory + 1, {"seen": step.obs_ENO}


def test_rows_keep_the_last_observation_and_memory_restarts_with_each_episode():
    collector, rng = Collector(Countdown(1), 1, memory_size=1), np.random.default_rng(0)
    first, ended_first = collector.collect(count_steps, 4, rng)
    second, ended_second = collector.collect(count_steps, 3, rng)

    def column(name):
        return [value for part in (first, second) for value in getattr(part, name).ravel().tolist()]

    assert column("obs_TENO") == column("action_TEN") == [0, 1, 2, 0, 1, 2, 0]
    assert column("reward_TEN") == [1, 1, 0, 1, 1, 0, 1]
    assert column("opening_TE") == [1, 0, 0, 1, 0, 0, 1]
    assert column("closing_TE") == column("terminated_TE") == [0, 0, 1, 0, 0, 1, 0]
    assert [episode.scores for episode in ended_first + ended_second] == [
        {"mean_return": 2, "mean_length": 2}
    ] * 2


def test_a_crashed_episode_has_no_closing_row_and_no_score(caplog):
    collector = Collector(Countdown(1, crashes=[1]), 1, memory_size=1)
    rows, episodes = collector.collect(count_steps, 5, np.random.default_rng(0))
    assert rows.opening_TE.ravel().tolist() == [1, 0, 1, 0, 0]
    assert rows.closing_TE.ravel().tolist() == [0, 0, 0, 0, 1]
    assert (len(episodes), caplog.text.count("crashed")) == (1, 1)


def test_a_game_that_always_crashes_stops_the_work():
    with pytest.raises(RunError, match="crashed in 5 episodes in a row"):
        Collector(Countdown(1, crashes=range(99)), 1, 1).collect(count_steps, 9, np.random.default_rng(0))


@pytest.mark.parametrize("n_envs", [1, 2, 7])
def test_each_seed_is_played_once_in_order_despite_a_crash(n_envs):
    env = Countdown(n_envs, length_of=int, crashes=[2])
    seeds = [9, 1, 4, 1, 2]
    episodes = play_episodes(env, RandomPolicy(env.spec), seeds, np.random.default_rng(0), n_envs=n_envs)
    assert [episode.length for episode in episodes] == [episode.return_N[0] for episode in episodes] == seeds


def test_random_play_is_uniform_over_available_actions():
    env = Countdown(4000)
    actions, _ = RandomPolicy(env.spec).act(
        env.view(np.zeros(4000)), np.zeros((4000, 1, 0)), np.random.default_rng(0)
    )
    assert np.bincount(actions.ravel()) / 4000 == pytest.approx([0.5, 0, 0.5], abs=0.03)


def test_noise_has_the_stated_size():
    class Echo:
        def act(self, step, memory, rng):
            return step.obs_ENO, memory

    seen, _ = NoisyPolicy(Echo(), 0.3).act(
        Countdown(4000).view(np.zeros(4000)), None, np.random.default_rng(0)
    )
    assert (seen.mean(), seen.std()) == pytest.approx((0, 0.3), abs=0.02)


def test_scoring_seeds_are_never_training_seeds():
    training, choosing, scoring = (draw_seeds(purpose, 999, np.random.default_rng(0)) for purpose in Purpose)
    assert training.max() < choosing.min() <= choosing.max() < scoring.min()
