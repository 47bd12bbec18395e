"""A batched environment made of one outside game per slot."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from parl_apps.envs.adapters.values import picture, reported_numbers
from parl_apps.envs.contract import Array, EnvSpec, Flags, Seeds, Snapshot, Step
from parl_apps.envs.faults import BadValueError, GameError, blaming, is_the_game_s, what_it_did
from parl_apps.errors import RunError, UserError
from parl_apps.runtime.watchdog import patience, tick

_log = logging.getLogger(__name__)
LONGEST_EPISODE = 100_000
"""Where nobody states a limit. A whole Atari game takes at most 27,000 steps."""
EXTERNAL_PATIENCE_SECONDS = 900.0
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
    infos: Sequence[Mapping[Any, Any]] = ()
    """The latest info of the game, or of each agent. Read only when the episode is over."""


class Game(Protocol):
    """It need not count steps: `Slots` cuts episodes short at the spec's limit."""

    def reset(self, seed: int) -> Outcome: ...

    def step(self, action_N: Array) -> Outcome: ...

    def close(self) -> None:
        """Also called from another thread, to end a call that is waiting on another program."""


def close_or_warn(name: str | None, game: Any) -> None:
    """What was played stays good. Without a name, nothing is said."""
    try:
        with blaming(str(name), "on being closed"):
            game.close()
    except GameError as error:
        if name:
            _log.warning("%s", error)


class Slots:
    """The one boundary where outside games enter: whatever goes wrong in one leaves here as a `GameError`.

    External games are played concurrently, since their time goes in waiting for another program.
    """

    def __init__(self, spec: EnvSpec, games: Sequence[Game], measures: Sequence[str] = ()) -> None:
        n_envs = len(games)
        self.spec = spec
        self._games: Sequence[Any] = games
        self._threads = ThreadPoolExecutor(n_envs) if spec.external else None
        self._steps_E = np.zeros(n_envs, np.int64)
        self._masked = [False] * n_envs
        self._reported: list[Mapping[str, float]] = [{}] * n_envs
        self._sides = {f"{side}_return": np.equal(spec.side_N, side) for side in spec.side_N}
        self._return_EN = np.zeros((n_envs, spec.n_agents))
        obs_type = np.uint8 if spec.pixels else np.float32
        self._now = Step(
            obs_ENO=np.zeros((n_envs, spec.n_agents, *spec.obs_shape), obs_type),
            state_ES=np.zeros((n_envs, spec.state_size), np.float32),
            mask_ENA=np.ones((n_envs, spec.n_agents, spec.n_actions), np.bool_),
            reward_EN=np.zeros((n_envs, spec.n_agents), np.float32),
            terminated_E=np.ones(n_envs, np.bool_),
            truncated_E=np.zeros(n_envs, np.bool_),
            crashed_E=np.zeros(n_envs, np.bool_),
            measures={name: np.zeros(n_envs) for name in (*measures, *self._sides)},
            reported_E=self._reported,
        )

    @property
    def games(self) -> Sequence[Any]:
        return self._games

    def reset(self, which_E: Flags, seed_E: Seeds) -> Step:
        self._steps_E[which_E] = self._return_EN[which_E] = 0
        return self._play(which_E, lambda slot: self._games[slot].reset(int(seed_E[slot])))

    def step(self, action_EN: Array) -> Step:
        live_E = ~self._now.done_E
        if not self.spec.discrete and np.isnan(action_EN[live_E]).any():
            raise RunError(
                f"the policy chose nan as an action in {self.spec.name}, so its weights are unsound"
            )
        self._steps_E += live_E
        return self._play(live_E, lambda slot: self._games[slot].step(action_EN[slot]))

    def _fault(self, slot: int, error: BaseException) -> GameError:
        steps = self._steps_E[slot]
        when = f"at step {steps:,} of an episode" if steps else "at the reset (step 0) of an episode"
        return GameError(f"{when}, {self.spec.name} {what_it_did(error)}")

    def _play(self, which_E: Flags, move: Callable[[int], Outcome]) -> Step:
        # The choice is read first, as it may be one of the flags that recording changes.
        slots, slot = np.flatnonzero(which_E).tolist(), 0
        self._now.reward_EN[...] = 0
        try:
            with np.errstate(over="ignore"):  # A value too large to store is reported below.
                if self._threads is None:
                    for slot in slots:
                        self._record(slot, move(slot))
                        tick()
                else:
                    with patience(EXTERNAL_PATIENCE_SECONDS):
                        moves = {self._threads.submit(move, slot): slot for slot in slots}
                        for finished in as_completed(moves):
                            slot = moves[finished]
                            self._record(slot, finished.result())
        except BaseException as error:
            if is_the_game_s(error):
                raise self._fault(slot, error) from error
            raise
        self._check_finite()
        if self._sides:
            self._return_EN += self._now.reward_EN
            for name, member_N in self._sides.items():
                self._now.measures[name][:] = self._return_EN[:, member_N].mean(axis=1)
        return self._now

    def _check_finite(self) -> None:
        """For all slots at once, which costs far less than for each."""
        now = self._now
        for what, value_E in (
            ("observation", now.obs_ENO),
            ("reward", now.reward_EN),
            ("state", now.state_ES),
        ):
            if value_E.dtype.kind == "f" and np.count_nonzero(np.isfinite(value_E)) < value_E.size:
                slot, *place = np.argwhere(~np.isfinite(value_E))[0].tolist()
                value = value_E[(slot, *place)]
                whose = f"agent {place[0]}'s" if what != "state" and self.spec.n_agents > 1 else "the"
                where = f"{whose} {what}" if what == "reward" else f"value {place[-1]} of {whose} {what}"
                too_large = ", or a number too large for 32 bits," * bool(np.isinf(value))
                raise self._fault(slot, BadValueError(f"{value}{too_large} as {where}"))

    def _record(self, slot: int, outcome: Outcome) -> None:
        now = self._now
        if outcome.crashed:
            now.crashed_E[slot], now.terminated_E[slot], now.truncated_E[slot] = True, False, False
            return
        over = outcome.terminated or outcome.truncated
        if not over and self._steps_E[slot] >= self.spec.max_steps:
            over = not self.spec.open_ended
            if not over and self._steps_E[slot] >= LONGEST_EPISODE:
                raise UserError(
                    f"{self.spec.name} states no step limit, and an episode has not ended after"
                    f" {self._steps_E[slot]:,} steps; say where to cut episodes with --max-episode-steps"
                )
        now.crashed_E[slot], now.terminated_E[slot] = False, outcome.terminated
        now.truncated_E[slot] = over and not outcome.terminated
        now.obs_ENO[slot] = outcome.obs_NO
        now.reward_EN[slot] = outcome.reward_N
        if outcome.state_S is not None:
            now.state_ES[slot] = outcome.state_S
        if outcome.mask_NA is not None or self._masked[slot]:
            self._record_mask(slot, outcome.mask_NA, over)
        for name, value_E in now.measures.items():
            value_E[slot] = outcome.measures.get(name, 0.0)
        if over:
            self._reported[slot] = reported_numbers(outcome.infos, now.measures)

    def _record_mask(self, slot: int, given_NA: Array | None, over: bool) -> None:
        mask_NA = self._now.mask_ENA[slot]
        self._masked[slot] = given_NA is not None
        mask_NA[...] = True if given_NA is None else given_NA
        free_N = mask_NA.any(axis=1)
        if np.count_nonzero(free_N) == len(free_N) or not self.spec.discrete:
            return
        if not over:
            whom = f" agent {free_N.argmin()}" * (self.spec.n_agents > 1)
            raise BadValueError(f"an action mask of all zeros, which leaves{whom} no action")
        mask_NA[:, 0] |= ~free_N  # Learners take a maximum over the last row's actions too.

    def close(self) -> None:
        with patience(EXTERNAL_PATIENCE_SECONDS), ExitStack() as closing_all:
            if self._threads is not None:
                closing_all.callback(self._threads.shutdown, wait=False)
            for slot, game in enumerate(self._games):
                # Copies of a game fail alike, so one that was played speaks for all.
                speaks = slot == 0 and self._steps_E[0] > 0
                closing_all.callback(close_or_warn, self.spec.name if speaks else None, game)


class DrawableSlots(Slots):
    """For games that have `draw()`."""

    def draw(self, slot: int) -> NDArray[np.uint8]:
        with blaming(self.spec.name, f"on being drawn at step {self._steps_E[slot]:,} of an episode"):
            return picture(self._games[slot].draw())


class RestorableSlots(Slots):
    """For games without a global state that have `snapshot()` and `restore()`.

    A game's snapshot has the same keys and shapes at every moment. It is restored with its slot's
    observation, mask and measures added.
    """

    def _lasting(self) -> Snapshot:
        now = self._now
        return {
            "obs": now.obs_ENO,
            "terminated": now.terminated_E,
            "truncated": now.truncated_E,
            "steps": self._steps_E,
            "mask": now.mask_ENA,
            **now.measures,
        }

    def snapshot(self) -> Snapshot:
        with blaming(self.spec.name, "on being saved"):
            games = [game.snapshot() for game in self._games]
            shapes = [{name: array.shape for name, array in game.items()} for game in games]
            if unlike := [each for each in shapes if each != shapes[0]]:
                raise BadValueError(f"snapshots of different shapes, {shapes[0]} and {unlike[0]}")
        stacked = {name: np.array([game[name] for game in games]) for name in games[0]}
        return stacked | {name: array.copy() for name, array in self._lasting().items()}

    def restore(self, snapshot: Snapshot) -> Step:
        for name, array in self._lasting().items():
            array[...] = snapshot[name]
        self._masked = [not mask_NA.all() for mask_NA in self._now.mask_ENA]
        with blaming(self.spec.name, "on being restored"):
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
