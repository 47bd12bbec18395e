"""Games whose safe starts are known on paper, for a policy that always takes action 1.

Each has `is_safe(seed, budget)` and `safe_share(budget)`, which play no step.
"""

from typing import Any

import gymnasium
import numpy as np
from pettingzoo import ParallelEnv

from parl_apps.envs.adapters.conventions import short_seed

_SEEN = np.float32([2.0])


class Ledge(gymnasium.Env):
    """The start draws a margin from 0 to 3. Action 0 is a slip, and more slips than the margin lose."""

    observation_space, action_space = gymnasium.spaces.Box(-99, 99, (1,)), gymnasium.spaces.Discrete(2)

    def __init__(self, steps: int = 4) -> None:
        self.max_episode_steps = steps

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        self.margin, self.steps = int(np.random.default_rng(seed).integers(4)), 0
        return _SEEN, {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.margin, self.steps = self.margin - (action == 0), self.steps + 1
        return _SEEN, float(action), self.steps == self.max_episode_steps, False, {"won": self.margin >= 0}

    def snapshot(self) -> dict[str, Any]:
        return {"margin": self.margin, "steps": self.steps}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self.margin, self.steps = int(snapshot["margin"]), int(snapshot["steps"])

    def is_safe(self, seed: int, budget: int) -> bool:
        return np.random.default_rng(seed).integers(4) >= budget

    def safe_share(self, budget: int) -> float:
        return max(0, 4 - budget) / 4


class Stalling(Ledge):
    """It always reports a win, but after too many slips it runs out of time."""

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        seen, paid, over, _, _ = super().step(action)
        return seen, paid, over and self.margin >= 0, False, {"won": True}


class Forgetful(Ledge):
    """Its `restore` leaves the widest margin."""

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self.margin, self.steps = 3, int(snapshot["steps"])


class Drifting(Ledge):
    """Its margins come in turn, whatever the seed."""

    played = 0

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        self.margin, self.steps, self.played = 3 - self.played // 20 % 4, 0, self.played + 1
        return _SEEN, {}


class ThinIce(Ledge):
    """Each step draws whether a slip in it would lose, with a chance of 16%.

    An attacker who foresees no chance wins 16% of the episodes, and one who does wins half.
    """

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        self.margin, self.steps, self.stream = 0, 0, np.uint64(seed)
        return _SEEN, {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        return super().step(action or not self._is_thin(self.stream, self.steps))

    def _is_thin(self, seed: Any, steps: int) -> bool:
        return np.random.default_rng((int(seed), steps)).random() < 0.16

    def snapshot(self) -> dict[str, Any]:
        return super().snapshot() | {"stream": self.stream}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        super().restore(snapshot)
        self.stream = np.uint64(snapshot["stream"])

    def is_safe(self, seed: int, budget: int) -> bool:
        return not (budget and any(self._is_thin(seed, at) for at in range(self.max_episode_steps)))

    def safe_share(self, budget: int) -> float:
        return 0.84**self.max_episode_steps if budget else 1.0


class Bearers(ParallelEnv):
    """Three carry a load for two steps. It falls if two or three, as the start draws, slip in the same step.

    It has no snapshots.
    """

    possible_agents, max_cycles = ("a", "b", "c"), 2

    def __init__(self) -> None:
        self.metadata = {}

    def observation_space(self, agent: str) -> gymnasium.Space:
        return Ledge.observation_space

    def action_space(self, agent: str) -> gymnasium.Space:
        return Ledge.action_space

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        self.agents, self.steps = list(self.possible_agents), 0
        self.fatal = np.random.default_rng(seed).integers(2, 4)
        return self._all(_SEEN), self._all({})

    def step(self, actions: dict) -> tuple[dict, ...]:
        self.steps += 1
        fell = bool(list(actions.values()).count(0) >= self.fatal)
        over = fell or self.steps == self.max_cycles
        self.agents = [] if over else self.agents
        return tuple(map(self._all, (_SEEN, 0.0, over, False, {"won": not fell})))

    def _all(self, value: Any) -> dict[str, Any]:
        return dict.fromkeys(self.possible_agents, value)

    def is_safe(self, seed: int, budget: int) -> bool:
        return np.random.default_rng(short_seed(seed)).integers(2, 4) > budget

    def safe_share(self, budget: int) -> float:
        return float(np.mean(np.array([2, 3]) > budget))


class Steady:
    """A policy for any of them."""

    def reset(self) -> None:
        pass

    def act(self, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return np.ones(mask.shape[:-1], int)


class Trembling(Steady):
    """Slips once in a hundred steps, by chance of its own."""

    def __init__(self, spec: Any) -> None:
        self.chance = np.random.default_rng()

    def act(self, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return super().act(obs, mask) * (self.chance.random() > 0.01)
