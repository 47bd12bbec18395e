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


class _CrashError(Exception):
    pass


def _report_crash() -> None:
    raise _CrashError


class _Battles:
    def open(self, scenario: Scenario, max_steps: int, options: dict[str, Any]) -> None:
        self._env = scenario.build(**options)
        inner = getattr(self._env, "env", self._env)
        # SMAC must end each episode itself: until it has, a reset launches a second game.
        inner.episode_limit = max_steps
        # After a crash SMAC would launch a game on the spot, which may fail, and which we would not use.
        inner.full_restart = _report_crash

    def _observed(self, **rest: Any) -> Outcome:
        env = self._env
        obs_NO, mask_NA = np.array(env.get_obs(), np.float32), np.array(env.get_avail_actions(), np.bool_)
        return Outcome(obs_NO, state_S=env.get_state(), mask_NA=mask_NA, **rest)

    def reset(self) -> Outcome:
        self._env.reset()
        return self._observed()

    def step(self, actions: list[int]) -> Outcome:
        reward, ended, info = self._env.step(actions)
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
        except _CrashError:
            connection.send((None, Outcome(crashed=True)))
        except Exception as error:
            connection.send((f"{type(error).__name__}: {' '.join(str(error).split())}", None))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
