"""One SMAC environment in a process of its own, whose process group takes the game down with it.

SMAC builds observations in Python, so this also lets slots use separate cores.
"""

import copy
import importlib
import sys
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from parl_apps.envs.adapters.slots import Outcome


@dataclass(frozen=True)
class Scenario:
    package: str
    class_name: str
    options: dict[str, Any]

    def build(self, **more_options: Any) -> Any:
        """The game itself starts only at the first reset."""
        env_class = getattr(importlib.import_module(f"{self.package}.env"), self.class_name)
        # SMACv2 writes into its options. Without `continuing_episode`, a time-out looks like a defeat.
        return env_class(**copy.deepcopy(self.options), continuing_episode=True, **more_options)


class _Battles:
    def open(self, scenario: Scenario, max_steps: int, options: dict[str, Any]) -> None:
        self._env = scenario.build(**options)
        # SMAC must end each episode itself: until it has, a reset launches a second game.
        getattr(self._env, "env", self._env).episode_limit = max_steps

    def _observed(self, **rest: Any) -> Outcome:
        env = self._env
        obs_NO, mask_NA = np.array(env.get_obs(), np.float32), np.array(env.get_avail_actions(), np.bool_)
        return Outcome(obs_NO, state_S=env.get_state(), mask_NA=mask_NA, **rest)

    def reset(self) -> Outcome:
        """A reset that had to restart the game leaves stale units, and observing them may raise."""
        try:
            self._env.reset()
        except Exception:
            if not self._env.force_restarts:
                raise
        return Outcome(crashed=True) if self._env.force_restarts else self._observed()

    def step(self, actions: list[int]) -> Outcome:
        reward, ended, info = self._env.step(actions)
        if not info:
            return Outcome(crashed=True)
        timed_out = bool(info.get("episode_limit"))
        measures = {"win_rate": info["battle_won"]} | {
            key: info[key] for key in ("dead_allies", "dead_enemies")
        }
        return self._observed(
            reward_N=reward, terminated=ended and not timed_out, truncated=timed_out, measures=measures
        )

    def save_replay(self) -> None:
        self._env.save_replay()


def serve(connection: Connection) -> None:
    """Answers each `(method, *arguments)` with `(error text, result)`, until the owner stops the process."""
    battles = _Battles()
    while True:
        method, *arguments = connection.recv()
        try:
            connection.send((None, getattr(battles, method)(*arguments)))
        except Exception as error:
            connection.send((f"{type(error).__name__}: {' '.join(str(error).split())}", None))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
