"""Single transitions for DQN and DDPG, read out of the rows that actors deliver.

The buffer is a ring of rows, `R`, each holding every slot. An observation is stored once: it is the next
observation of the row before, and in pixel games a part of the following rows' stacks (`F` frames).
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numba import njit

from parl_apps.envs.contract import Array, EnvSpec, Flags, Floats, Snapshot, network_input
from parl_apps.replay.sampler import Sampler, flat_pair
from parl_apps.replay.trajectory import Trajectory


@dataclass(frozen=True)
class TransitionBatch:
    """Whole teams' steps, an agent a row, in the agents' order.

    The value to learn is `reward + discount * value(next_obs)`.
    """

    obs_BO: Array
    action_B: Array
    """Integers, or `[B, A]` floats within the game's bounds."""
    reward_B: Floats
    """The discounted sum of up to `n_step` rewards."""
    discount_B: Floats
    """Gamma to the power of the steps summed, or zero where the game ended."""
    next_obs_BO: Array
    next_mask_BA: Flags
    agent_B: Array
    step_B: Array
    """Which step each row is of. They are numbered as they were stored."""
    weight_B: Floats
    """All 1 until priorities are handed back; from then on, what undoes the steps' uneven chances."""

    @property
    def n_transitions(self) -> int:
        return len(self.reward_B)

    def as_network_input(self, obs_noise: float, rng: np.random.Generator) -> "TransitionBatch":
        def prepare(obs: Array) -> Floats:
            floats = network_input(obs)
            return floats + obs_noise * rng.standard_normal(obs.shape, np.float32) if obs_noise else floats

        return replace(self, obs_BO=prepare(self.obs_BO), next_obs_BO=prepare(self.next_obs_BO))


@njit(cache=True, nogil=True)
def _follow(
    start_B: Array, reward_REN: Floats, usable_RE: Flags, terminated_RE: Flags, n_step: int, gamma: float
) -> tuple[Array, Floats, Floats]:
    """Walk on from each start, an index into `[R * E * N]`, while steps have a known outcome."""
    n_rows, n_slots, n_agents = reward_REN.shape
    end_B = np.empty(len(start_B), np.int64)
    reward_B = np.empty(len(start_B), np.float32)
    discount_B = np.empty(len(start_B), np.float32)
    for b in range(len(start_B)):
        cell, agent = divmod(start_B[b], n_agents)
        row, slot = divmod(cell, n_slots)
        total, discount = 0.0, 1.0
        for _ in range(n_step):
            total += discount * reward_REN[row, slot, agent]
            discount *= gamma
            row = row + 1 if row + 1 < n_rows else 0
            if not usable_RE[row, slot]:
                break
        end_B[b] = (row * n_slots + slot) * n_agents + agent
        reward_B[b] = total
        discount_B[b] = 0.0 if terminated_RE[row, slot] else discount
    return end_B, reward_B, discount_B


class TransitionReplay:
    """Replay of about the newest `capacity` transitions; an episode's closing row takes one place."""

    def __init__(self, spec: EnvSpec, n_slots: int, capacity: int, *, n_step: int, gamma: float) -> None:
        self._n_step, self._gamma, self._n_slots = n_step, gamma, n_slots
        self._n_agents, self._row_size = spec.n_agents, n_slots * spec.n_agents
        self._n_frames = spec.obs_shape[0] if spec.pixels else 1
        self._pixels = spec.pixels
        self._n_rows = math.ceil(capacity / self._row_size) + self._n_frames
        self._rows_added, self._sampler = 0, Sampler(self._n_rows * n_slots)
        agents = (n_slots, spec.n_agents)
        self._row_layout: dict[str, tuple[tuple[int, ...], type]] = {
            "obs": ((*agents, *spec.obs_shape[1:]), np.uint8)
            if spec.pixels
            else ((*agents, *spec.obs_shape), np.float32),
            "action": (agents, np.int64) if spec.discrete else ((*agents, spec.n_actions), np.float32),
            "mask": ((*agents, spec.n_actions), np.bool_),
            "reward": (agents, np.float32),
            "opening": ((n_slots,), np.bool_),
            "closing": ((n_slots,), np.bool_),
            "terminated": ((n_slots,), np.bool_),
            # A transition starts here: an action was taken, and the next row holds its outcome.
            "usable": ((n_slots,), np.bool_),
        }

    @cached_property
    def _ring(self) -> dict[str, Array]:
        """Made on first use, so that a run can weigh `full_bytes` before asking for them."""
        return {
            name: np.zeros((self._n_rows, *shape), dtype) for name, (shape, dtype) in self._row_layout.items()
        }

    @property
    def full_bytes(self) -> int:
        layout = self._row_layout.values()
        return self._n_rows * sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout)

    @property
    def _rows_filled(self) -> int:
        return min(self._rows_added, self._n_rows)

    def __len__(self) -> int:
        return int(np.count_nonzero(self._ring["usable"][: self._rows_filled])) * self._n_agents

    def add(self, trajectory: Trajectory) -> None:
        ring, n_new = self._ring, len(trajectory.opening_TE)
        self._rows_added += n_new
        n_kept = min(n_new, self._n_rows)
        rows_T = np.arange(self._rows_added - n_kept, self._rows_added) % self._n_rows
        for name, values in (
            ("obs", trajectory.obs_TENO[:, :, :, 0] if self._pixels else trajectory.obs_TENO),
            ("action", trajectory.action_TEN),
            ("mask", trajectory.mask_TENA),
            ("reward", trajectory.reward_TEN),
            ("opening", trajectory.opening_TE),
            ("closing", trajectory.closing_TE),
            ("terminated", trajectory.terminated_TE),
        ):
            ring[name][rows_T] = values[-n_kept:]
        # Each new row settles the one before it. An opening that follows an action marks a crash.
        settling_T = rows_T[1:] if self._rows_added == n_new else rows_T
        ring["usable"][settling_T - 1] = ~ring["closing"][settling_T - 1] & ~ring["opening"][settling_T]
        ring["usable"][rows_T[-1]] = False
        if self._rows_added > self._n_rows:
            # The oldest rows have lost the earlier frames of their stacks.
            ring["usable"][(rows_T[-1] + np.arange(1, self._n_frames)) % self._n_rows] = False
        changed_T = (rows_T[0] + np.arange(-1, n_kept + self._n_frames - 1)) % self._n_rows
        place_TE = changed_T[:, None] * self._n_slots + np.arange(self._n_slots)
        self._sampler.renew(place_TE, ring["usable"][changed_T])

    def sample(self, batch_size: int, rng: np.random.Generator) -> TransitionBatch:
        """The batch is rounded up to whole teams."""
        ring, n_agents = self._ring, self._n_agents
        draw = self._sampler.draw if self._sampler.is_used else self._draw_evenly
        place_X, weight_X = draw(math.ceil(batch_size / n_agents), rng)
        start_B = (place_X[:, None] * n_agents + np.arange(n_agents)).ravel()
        last_step = self._rows_added * self._n_slots - 1
        end_B, reward_B, discount_B = _follow(
            start_B, ring["reward"], ring["usable"], ring["terminated"], self._n_step, self._gamma
        )
        return TransitionBatch(
            obs_BO=self._observations(start_B),
            action_B=self._take("action", start_B),
            reward_B=reward_B,
            discount_B=discount_B,
            next_obs_BO=self._observations(end_B),
            next_mask_BA=self._take("mask", end_B),
            agent_B=start_B % n_agents,
            step_B=(last_step - (last_step - place_X) % ring["usable"].size).repeat(n_agents),
            weight_B=weight_X.repeat(n_agents),
        )

    def prioritise(self, batch: TransitionBatch, priority_B: Any) -> None:
        """A step's priority is the mean of its agents'."""
        (step_B, priority_B), usable = flat_pair(batch.step_B, priority_B), self._ring["usable"].reshape(-1)
        place_B = step_B % len(usable)
        kept_B = (step_B >= self._rows_added * self._n_slots - len(usable)) & usable[place_B]
        held = place_B[:0] if self._sampler.is_used else np.flatnonzero(usable)
        self._sampler.hand_back(place_B[kept_B], priority_B[kept_B], held)

    def _draw_evenly(self, count: int, rng: np.random.Generator) -> tuple[Array, Floats]:
        """By rejection: only an episode's last row is unusable, so one draw is nearly always enough."""
        usable, found = self._ring["usable"].reshape(-1), np.empty(0, np.int64)
        while len(found) < count:
            drawn = rng.integers(self._rows_filled * self._n_slots, size=2 * count)
            found = np.concatenate([found, drawn[usable[drawn]]])
            if not len(found) and not len(self):
                raise ValueError("the replay buffer holds no transition yet")
        return found[:count], np.ones(count, np.float32)

    def _take(self, name: str, index: Array) -> Array:
        values = self._ring[name]
        return values.reshape(-1, *values.shape[3:]).take(index, axis=0)

    def _observations(self, index_B: Array) -> Array:
        if not self._pixels:
            return self._take("obs", index_B)
        opening = self._ring["opening"].reshape(-1)
        frames = [index_B]
        for _ in range(self._n_frames - 1):
            before_B = (frames[0] - self._row_size) % (self._n_rows * self._row_size)
            frames.insert(0, np.where(opening[frames[0] // self._n_agents], frames[0], before_B))
        return self._take("obs", np.stack(frames, axis=1))

    def snapshot(self) -> Snapshot:
        filled = {name: values[: self._rows_filled] for name, values in self._ring.items()}
        return {**filled, "rows_added": np.array([self._rows_added]), **self._sampler.snapshot()}

    def restore(self, snapshot: Snapshot) -> None:
        self._rows_added = int(snapshot["rows_added"][0])
        self._sampler.restore(snapshot)
        for name, values in self._ring.items():
            values[: self._rows_filled] = snapshot[name]
