"""A batched environment made of one outside game per slot."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from parl_apps.envs.contract import Array, EnvSpec, Flags, Seeds, Snapshot, Step
from parl_apps.runtime.watchdog import patience, tick

EXTERNAL_PATIENCE_SECONDS = 600.0
"""Any call may launch another program, and StarCraft II takes minutes to start on a busy machine."""


@dataclass
class Outcome:
    """One game, just now. After a crash nothing else in it is read."""

    obs_NO: Any = None
    reward_N: Any = 0.0
    terminated: bool = False
    truncated: bool = False
    crashed: bool = False
    state_S: Any = None
    mask_NA: Any = None
    measures: Mapping[str, float] = field(default_factory=dict)


class Game(Protocol):
    """It need not count steps: `Slots` cuts episodes short at the spec's limit."""

    def reset(self, seed: int) -> Outcome: ...

    def step(self, action_N: Array) -> Outcome: ...

    def close(self) -> None:
        """Also called from another thread, to end a call that is waiting on another program."""


class Slots:
    """External games are played concurrently, since their time goes in waiting for another program."""

    def __init__(self, spec: EnvSpec, games: Sequence[Game], measures: Sequence[str] = ()) -> None:
        n_envs = len(games)
        self.spec = spec
        self._games: Sequence[Any] = games
        self._threads = ThreadPoolExecutor(n_envs) if spec.external else None
        self._steps_E = np.zeros(n_envs, np.int64)
        obs_type = np.uint8 if spec.pixels else np.float32
        self._now = Step(
            obs_ENO=np.zeros((n_envs, spec.n_agents, *spec.obs_shape), obs_type),
            state_ES=np.zeros((n_envs, spec.state_size), np.float32),
            mask_ENA=np.ones((n_envs, spec.n_agents, spec.n_actions), np.bool_),
            reward_EN=np.zeros((n_envs, spec.n_agents), np.float32),
            terminated_E=np.ones(n_envs, np.bool_),
            truncated_E=np.zeros(n_envs, np.bool_),
            crashed_E=np.zeros(n_envs, np.bool_),
            measures={name: np.zeros(n_envs) for name in measures},
        )

    def reset(self, which_E: Flags, seed_E: Seeds) -> Step:
        self._steps_E[which_E] = 0
        return self._play(which_E, lambda slot: self._games[slot].reset(int(seed_E[slot])))

    def step(self, action_EN: Array) -> Step:
        live_E = ~self._now.done_E
        self._steps_E += live_E
        return self._play(live_E, lambda slot: self._games[slot].step(action_EN[slot]))

    def _play(self, which_E: Flags, move: Callable[[int], Outcome]) -> Step:
        # The choice is read first, as it may be one of the flags that recording changes.
        slots = np.flatnonzero(which_E).tolist()
        self._now.reward_EN[...] = 0
        if self._threads is None:
            for slot in slots:
                self._record(slot, move(slot))
                tick()
        else:
            with patience(EXTERNAL_PATIENCE_SECONDS):
                moves = {self._threads.submit(move, slot): slot for slot in slots}
                for finished in as_completed(moves):
                    self._record(moves[finished], finished.result())
        return self._now

    def _record(self, slot: int, outcome: Outcome) -> None:
        now = self._now
        out_of_time = outcome.truncated or self._steps_E[slot] >= self.spec.max_steps
        now.crashed_E[slot] = outcome.crashed
        now.terminated_E[slot] = outcome.terminated and not outcome.crashed
        now.truncated_E[slot] = out_of_time and not (outcome.terminated or outcome.crashed)
        if outcome.crashed:
            return
        now.obs_ENO[slot] = outcome.obs_NO
        now.reward_EN[slot] = outcome.reward_N
        if outcome.state_S is not None:
            now.state_ES[slot] = outcome.state_S
        if outcome.mask_NA is not None:
            now.mask_ENA[slot] = outcome.mask_NA
        for name, value_E in now.measures.items():
            value_E[slot] = outcome.measures.get(name, 0.0)

    def close(self) -> None:
        with patience(EXTERNAL_PATIENCE_SECONDS), ExitStack() as closing_all:
            if self._threads is not None:
                closing_all.callback(self._threads.shutdown, wait=False)
            for game in self._games:
                closing_all.callback(game.close)


class DrawableSlots(Slots):
    """For games that have `draw()`."""

    def draw(self, slot: int) -> NDArray[np.uint8]:
        return np.asarray(self._games[slot].draw(), np.uint8)


class RestorableSlots(Slots):
    """For games without masks or a global state that have `snapshot()` and `restore()`.

    A game's snapshot has the same keys and shapes at every moment. It is restored with its slot's
    observation and measures added.
    """

    def _lasting(self) -> Snapshot:
        now = self._now
        return {
            "obs": now.obs_ENO,
            "terminated": now.terminated_E,
            "truncated": now.truncated_E,
            "steps": self._steps_E,
            **now.measures,
        }

    def snapshot(self) -> Snapshot:
        games = [game.snapshot() for game in self._games]
        stacked = {name: np.array([game[name] for game in games]) for name in games[0]}
        return stacked | {name: array.copy() for name, array in self._lasting().items()}

    def restore(self, snapshot: Snapshot) -> Step:
        for name, array in self._lasting().items():
            array[...] = snapshot[name]
        for slot, game in enumerate(self._games):
            game.restore({name: array[slot] for name, array in snapshot.items()})
        self._now.reward_EN[...] = 0
        return self._now


class RestorableDrawableSlots(RestorableSlots, DrawableSlots):
    pass


def slots_class(*, restorable: bool, drawable: bool) -> type[Slots]:
    """Abilities are found by `isinstance`, so a game must not inherit one that it lacks."""
    if restorable:
        return RestorableDrawableSlots if drawable else RestorableSlots
    return DrawableSlots if drawable else Slots
