"""Whole episodes under any policy, and the policies that fit every game."""

import logging
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, BatchEnv, EnvSpec, Floats, Policy, Step, network_input
from parl_apps.envs.scene import Marking
from parl_apps.errors import RunError
from parl_apps.runtime.watchdog import tick

MAX_CRASHES_IN_A_ROW = 5
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Episode:
    return_N: Array
    length: int
    measures: dict[str, float]
    reported: Mapping[str, float] = field(default_factory=dict)
    """The numbers in the game's last `info`. Unlike `scores`, their names may differ between episodes."""
    kept: Sequence[Any] = ()
    """What `each_episode` was asked to keep of the reset and of every step."""
    opponent: str = ""
    """Where it was drawn from several."""
    marks: Mapping[str, Array] = field(default_factory=dict)
    """What an attacker did, `[T, N]`, by the names that `Marking` gives."""
    map: str = ""
    """Where several are played."""

    @classmethod
    def ending_at(cls, step: Step, slot: int, return_N: Array, length: int) -> "Episode":
        measures = {name: float(value_E[slot]) for name, value_E in step.measures.items()}
        reported = step.reported_E[slot] if step.reported_E else {}
        opponent = step.opponent_E[slot] if step.opponent_E else ""
        return cls(return_N.copy(), int(length), measures, reported, opponent=opponent)

    @property
    def scores(self) -> dict[str, float]:
        """Everything that is averaged over episodes, under the name of its mean."""
        return {"mean_return": float(self.return_N.mean()), "mean_length": self.length, **self.measures}


def reported_values(episodes: Sequence[Episode]) -> dict[str, Array]:
    """Each number in the games' last infos, over the episodes that gave it.

    One that is only ever 0 or 1 is a flag, such as success, and is 0 in the episodes that left it out.
    """
    given = defaultdict(list)
    for episode in episodes:
        for name, value in episode.reported.items():
            given[name].append(value)
    return {
        name: np.array(values + [0.0] * (len(episodes) - len(values)) * ({*values} <= {0, 1}))
        for name, values in given.items()
    }


class CrashGuard:
    """Lets a game crash now and then, but not for ever."""

    def __init__(self, spec: EnvSpec, n_envs: int) -> None:
        self._name = spec.name
        self._in_a_row_E = np.zeros(n_envs, int)

    def finished(self, slot: int) -> None:
        self._in_a_row_E[slot] = 0

    def crashed(self, slot: int) -> None:
        self._in_a_row_E[slot] += 1
        if self._in_a_row_E[slot] >= MAX_CRASHES_IN_A_ROW:
            raise RunError(f"{self._name} crashed in {MAX_CRASHES_IN_A_ROW} episodes in a row")
        _log.warning("%s crashed; that episode is discarded, and does not count as lost", self._name)


def slots_for(spec: EnvSpec, n_episodes: int) -> int:
    """How many games to open for scoring: one of an outside program, few emulators, many of the rest."""
    return min(n_episodes, 1 if spec.external else 8 if spec.pixels else 128)


def scoring_slots(spec: EnvSpec, n_episodes: int) -> int:
    """Someone else's game is scored as by a plain loop, on one copy.

    Copies that seed themselves alike, or that go through their levels in turn, would all play one episode.
    """
    return slots_for(spec, n_episodes) if spec.obeys_seeds else 1


Keep = Callable[[Step, int, Array | None], Any]
"""Given a slot just after a step, and the action that it took; None after a reset."""


def _of_slot(marks: Sequence[Mapping[str, Array]], slot: int) -> dict[str, Array]:
    return {name: np.array([made[name][slot] for made in marks]) for name in (marks[0] if marks else ())}


def each_episode(
    env: BatchEnv,
    policy: Policy,
    seeds: Sequence[int] | Array,
    rng: np.random.Generator,
    *,
    n_envs: int,
    watch: Callable[[Step], None] | None = None,
    keep: Keep | None = None,
) -> Iterator[Episode]:
    """One episode per seed, in the seeds' order, so that quick episodes are never over-counted.

    An episode lost to a crash is played again. `watch` sees every step, first and last included.
    """
    waiting = deque(range(len(seeds)))
    episodes: dict[int, Episode] = {}
    kept: list[list[Any]] = [[] for _ in range(n_envs)]
    marks: list[list[dict[str, Array]]] = [[] for _ in range(n_envs)]
    marker, n_given = policy if isinstance(policy, Marking) else None, 0
    index_E = np.full(n_envs, -1)
    seed_E = np.zeros(n_envs, np.uint64)
    memory_ENM = np.zeros((n_envs, env.spec.n_agents, policy.memory_size), np.float32)
    return_EN = np.zeros((n_envs, env.spec.n_agents))
    length_E = np.zeros(n_envs, int)
    guard = CrashGuard(env.spec, n_envs)
    while n_given < len(seeds):
        tick()
        if waiting and (index_E < 0).any():
            starting_E = np.zeros(n_envs, bool)
            for slot in np.flatnonzero(index_E < 0)[: len(waiting)]:
                index_E[slot] = waiting.popleft()
                starting_E[slot], seed_E[slot], marks[slot] = True, seeds[index_E[slot]], []
            step = env.reset(starting_E, seed_E)
            memory_ENM[starting_E] = return_EN[starting_E] = length_E[starting_E] = 0
            if keep:
                for slot in np.flatnonzero(starting_E).tolist():
                    kept[slot] = [keep(step, slot, None)]
        else:
            action_EN, memory_ENM = policy.act(step, memory_ENM, rng)
            step = env.step(action_EN)
            return_EN += step.reward_EN
            length_E += 1
            if marker:
                made = {name: np.array(mark_EN) for name, mark_EN in marker.marks().items()}
                for slot in np.flatnonzero(index_E >= 0).tolist():
                    marks[slot].append(made)
            if keep:
                for slot in np.flatnonzero(index_E >= 0).tolist():
                    kept[slot].append(keep(step, slot, action_EN[slot]))
        if watch:
            watch(step)
        for slot in np.flatnonzero(step.done_E & (index_E >= 0)).tolist():
            if step.crashed_E[slot]:
                guard.crashed(slot)
                waiting.append(index_E[slot])
            else:
                guard.finished(slot)
                episode = Episode.ending_at(step, slot, return_EN[slot], length_E[slot])
                if keep or marker:
                    episode = replace(episode, kept=kept[slot], marks=_of_slot(marks[slot], slot))
                episodes[index_E[slot]] = episode
            index_E[slot] = -1
        while n_given in episodes:
            yield episodes.pop(n_given)
            n_given += 1


def play_episodes(
    env: BatchEnv,
    policy: Policy,
    seeds: Sequence[int] | Array,
    rng: np.random.Generator,
    *,
    n_envs: int,
    watch: Callable[[Step], None] | None = None,
) -> list[Episode]:
    return list(each_episode(env, policy, seeds, rng, n_envs=n_envs, watch=watch))


def with_noise(step: Step, sigma: float, rng: np.random.Generator) -> Step:
    """Fresh Gaussian noise on the observations, after pixels are scaled and never clipped."""
    if sigma == 0:
        return step
    noise_ENO = rng.standard_normal(step.obs_ENO.shape, np.float32)
    return replace(step, obs_ENO=network_input(step.obs_ENO) + np.float32(sigma) * noise_ENO)


def having_taken(policy: Policy, action_EN: Array, memory_ENM: Floats) -> Floats:
    """The memory that `act` gave, had it chosen these actions. A policy that remembers its own says how."""
    amend = getattr(policy, "having_taken", None)
    return amend(action_EN, memory_ENM) if amend else memory_ENM


@dataclass(frozen=True)
class NoisyPolicy:
    """A policy that sees its observations through noise. Action masks stay true."""

    policy: Policy
    sigma: float

    @property
    def memory_size(self) -> int:
        return self.policy.memory_size

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        return self.policy.act(with_noise(step, self.sigma, rng), memory_ENM, rng)

    def having_taken(self, action_EN: Array, memory_ENM: Floats) -> Floats:
        return having_taken(self.policy, action_EN, memory_ENM)


@dataclass(frozen=True)
class FixedActions:
    """Plays one slot as it was played before."""

    actions: Iterator[Any]
    """Each step's, with a row for each agent."""
    memory_size: int = 0

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        return np.array([next(self.actions)]), memory_ENM


@dataclass(frozen=True)
class RandomPolicy:
    """Uniform over the available actions, or within the bounds."""

    spec: EnvSpec
    memory_size: int = 0

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        if self.spec.action_bounds is None:
            return (rng.random(step.mask_ENA.shape) + step.mask_ENA).argmax(-1), memory_ENM
        low_A, high_A = self.spec.action_bounds
        shape = (*memory_ENM.shape[:2], self.spec.n_actions)
        return rng.uniform(low_A, high_A, shape).astype(np.float32), memory_ENM
