"""For games generated over every kind of space, our scores equal those of a plain loop."""

import copy
from collections import defaultdict
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

from parl_apps.envs.lookup import make_env
from parl_apps.envs.settings import GameSettings
from parl_apps.rollout.episodes import RandomPolicy, play_episodes

CHOICES = ("discrete", "multi_discrete", "binary")
LIMIT, N_EPISODES = 5, 4


def some_space(rng, leaves, depth=2):
    kind = rng.choice([*leaves, "dict", "tuple"] if depth else leaves)
    shape = [(1,), (2,), (1, 2)][rng.integers(3)]
    if kind in ("dict", "tuple"):
        parts = [some_space(rng, leaves, depth - 1) for _ in range(rng.integers(1, 3))]
        return spaces.Tuple(parts) if kind == "tuple" else spaces.Dict(list(zip("za", parts, strict=False)))
    return {
        "discrete": spaces.Discrete(rng.integers(1, 4), start=rng.integers(-2, 3)),
        "multi_discrete": spaces.MultiDiscrete(rng.integers(1, 4, shape), start=rng.integers(-2, 3, shape)),
        "binary": spaces.MultiBinary(shape),
        "box": spaces.Box(-rng.random(), 3, shape, [np.float32, np.float64][rng.integers(2)]),
        "whole_box": spaces.Box(-1, 1, shape, np.int16),
        "text": spaces.Text(3),
        "one_of": spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (2,))]),
    }[kind]


def mask_for_only(space, action):
    """In the form that `space.sample` takes."""
    if isinstance(space, spaces.Dict):
        return {key: mask_for_only(part, action[key]) for key, part in space.items()}
    if isinstance(space, (spaces.Tuple, spaces.MultiDiscrete)):
        return tuple(mask_for_only(space[index], part) for index, part in enumerate(action))
    return (
        action
        if isinstance(space, spaces.MultiBinary)
        else np.int8(np.arange(space.n) == action - space.start)
    )


class Agent:
    """Sees noise, earns by its action, and lives a few steps. A mask, if any, leaves one action."""

    def __init__(self, rng, action_leaves, mask_in):
        self.seen = some_space(rng, (*CHOICES, "box", "whole_box", "text", "one_of"))
        self.actions, self.mask_in, self.observations = some_space(rng, action_leaves), mask_in, self.seen
        if mask_in == "obs":
            self.actions = spaces.Discrete(rng.integers(2, 5), start=-1)
            self.seen = spaces.Dict(observation=self.seen)
            self.observations = spaces.Dict(**self.seen, action_mask=spaces.MultiBinary(int(self.actions.n)))

    def reset(self, seed):
        self.seen.seed(seed), self.actions.seed(seed)
        self.life, self.times_out = np.random.default_rng(seed).integers([1, 0], [LIMIT + 3, 2])
        return self.look({})

    def look(self, info):
        obs, self.allowed = self.seen.sample(), self.actions.sample()
        if self.mask_in:
            (obs if self.mask_in == "obs" else info)["action_mask"] = mask_for_only(
                self.actions, self.allowed
            )
        return obs, info

    def step(self, action):
        assert action in self.actions
        flat = spaces.flatten(self.actions, action)
        assert not self.mask_in or (flat == spaces.flatten(self.actions, self.allowed)).all()
        self.life -= 1
        reward, over = float(flat @ np.arange(1, len(flat) + 1)), self.life == 0
        obs, info = self.look({"last_reward": reward})
        return obs, reward, over and not self.times_out, bool(over and self.times_out), info


class Recorded:
    def __init__(self, agents, log):
        self.team, self.log = copy.deepcopy(agents), log

    def begin(self, seed):
        self.actions_taken = []
        self.log.append((seed, self.actions_taken))
        return [agent.reset(seed + row) for row, agent in enumerate(self.team)]


class Alone(Recorded, gymnasium.Env):
    observation_space = property(lambda self: self.team[0].observations)
    action_space = property(lambda self: self.team[0].actions)

    def reset(self, seed=None, options=None):
        return self.begin(seed)[0]

    def step(self, action):
        self.actions_taken.append(action)
        return self.team[0].step(action)


class Tupled(Recorded, gymnasium.Env):
    observation_space = property(lambda self: spaces.Tuple(agent.observations for agent in self.team))
    action_space = property(lambda self: spaces.Tuple(agent.actions for agent in self.team))

    def reset(self, seed=None, options=None):
        return tuple(zip(*self.begin(seed), strict=True))

    def step(self, actions):
        self.actions_taken.append(actions)
        obs, rewards, terminated, truncated, infos = zip(*map(Agent.step, self.team, actions), strict=True)
        return obs, rewards, terminated[0], truncated[0], infos


class Parallel(Recorded, ParallelEnv):
    possible_agents = property(lambda self: list(range(len(self.team))))

    def observation_space(self, agent):
        return self.team[agent].observations

    def action_space(self, agent):
        return self.team[agent].actions

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents
        return tuple(dict(enumerate(part)) for part in zip(*self.begin(seed), strict=True))

    def step(self, actions):
        self.actions_taken.append(actions)
        answers = {agent: self.team[agent].step(action) for agent, action in actions.items()}
        self.agents = [agent for agent, answer in answers.items() if not any(answer[2:4])]
        return tuple({agent: answer[part] for agent, answer in answers.items()} for part in range(5))


def plain_loop(game, seed, actions):
    """Each agent's return, the length, and the mean of the agents' last `last_reward`."""
    game.reset(seed=seed)
    returns, last, length, over = defaultdict(float), {}, 0, False
    while not over and length < LIMIT:
        _, rewards, terminated, truncated, infos = game.step(actions[length])
        over = not game.agents if isinstance(game, Parallel) else terminated or truncated
        if isinstance(game, Alone):
            rewards, infos = [rewards], [infos]
        for agent in rewards if isinstance(game, Parallel) else range(len(rewards)):
            returns[agent] += rewards[agent]
            last[agent] = infos[agent]["last_reward"]
        length += 1
    return list(returns.values()), length, np.mean(list(last.values()))


@pytest.mark.parametrize("kind", [Alone, Tupled, Parallel])
@pytest.mark.parametrize("seed", range(25))
def test_scores_equal_a_plain_loop_s(kind, seed):
    rng = np.random.default_rng(seed)
    style = seed % 5
    leaves = [(*CHOICES, "whole_box"), CHOICES, CHOICES, ("box",), (*CHOICES, "box")][style]
    agents = [Agent(rng, leaves, {1: "obs", 2: "info"}.get(style)) for _ in range(1 if kind is Alone else 3)]
    for agent in agents:
        if style == 4:
            agent.actions = spaces.Dict(part=agent.actions, always=spaces.Box(0, 1))
    log = []
    sides = () if kind is Alone else "team"
    settings = GameSettings.parse(
        {"env": lambda: kind(agents, log), "max_episode_steps": LIMIT, "sides": sides}
    )
    with closing(make_env(settings, 2)) as env:
        log.clear()
        seeds, openings = rng.integers(2**31, size=N_EPISODES), []
        episodes = play_episodes(
            env,
            RandomPolicy(env.spec),
            seeds,
            rng,
            n_envs=2,
            watch=lambda step: openings.append(step.obs_ENO[0].copy()),
        )
    assert [episode_seed for episode_seed, _ in log] == seeds.tolist()
    for episode, (episode_seed, actions) in zip(episodes, log, strict=True):
        returns, length, last_reward = plain_loop(kind(agents, []), episode_seed, actions)
        assert episode.return_N == pytest.approx(returns, abs=1e-4) and episode.length == length
        assert episode.reported == pytest.approx({"last_reward": last_reward})
    for agent, (obs, _), ours in zip(agents, kind(agents, []).begin(log[0][0]), openings[0], strict=True):
        flat = spaces.flatten(agent.observations if kind is Alone else agent.seen, obs)
        np.testing.assert_allclose(ours[: len(flat)], flat, rtol=1e-6)
