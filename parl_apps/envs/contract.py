"""The batched environment and the policy that plays it.

Axis letters end array names: `E` environment slots, `N` agents, `A` actions, `O` observation,
`S` global state, `M` policy memory, `T` time, `B` batch.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]
Seeds = NDArray[np.uint64]
Snapshot = dict[str, Array]
"""Plain numeric arrays, so that it can be stored without pickling."""
Spread = Callable[[Callable[[slice], None]], None]
"""How a built-in game's step is shared among threads: it calls a job on runs of slots that cover them all."""
WIN_FLAGS = ("win_rate", "blue_win_rate", "battle_won", "won", "success", "is_success")
"""The first of these among an episode's measures, or in its last info, says whether it was won."""


def in_one_piece(job: Callable[[slice], None]) -> None:
    job(slice(None))


@dataclass(frozen=True)
class Entities:
    """An observation that lists units: a row for each enemy, then one for each other agent."""

    first_enemy: int
    n_enemies: int
    enemy_size: int
    ally_size: int
    first_target: int
    """This action and those after it are aimed at one enemy each, in the rows' order."""
    healer_columns: tuple[int, ...] = ()
    """Where one of these is 1, the agent aims at the agents instead, by their ids."""
    ally_types: tuple[str, ...] = ()
    """The unit that each type bit stands for, named alike on every map; with no bits, the side's one unit.
    Empty where the game does not say."""
    enemy_types: tuple[str, ...] = ()

    @property
    def unit_types(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.ally_types, *self.enemy_types)))


@dataclass(frozen=True)
class EnvSpec:
    """What a learner needs to know of a game before playing it."""

    name: str
    """The `--env` value."""
    title: str
    """Labels every score, so it says plainly whether this is a simulator or the real game."""
    n_agents: int
    obs_shape: tuple[int, ...]
    n_actions: int
    """The number of choices, or of dimensions where actions are continuous."""
    max_steps: int
    """No episode is longer, unless the game is `open_ended`."""
    action_bounds: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    """Lowest and highest value per dimension; None where actions are discrete."""
    open_ended: bool = False
    """Nobody states a step limit, so episodes run to their end, and `max_steps` only says how much room to
    set aside for one."""
    state_size: int = 0
    pixels: bool = False
    """Observations are uint8 frames stacked on their first axis, oldest first, and an episode opens
    with its first frame repeated. All other observations are flat float32 vectors."""
    headline: str = "mean_return"
    """The measure that ranks policies: `mean_return` or a key of `Step.measures`."""
    return_range: tuple[float, float] | None = None
    """Bounds that the rules put on one agent's episode return, whatever the policy."""
    whole_steps: int | None = None
    """Set where `return_range` speaks only of whole episodes: the game's own limit, or 0 if it has none."""
    reward_range: tuple[float, float] | None = None
    """Bounds that the rules put on one agent's reward in one step."""
    random_steps: bool = True
    """False only if all chance lies in the reset, so that actions alone decide what follows."""
    obeys_seeds: bool = True
    """False where nothing vouches that an episode depends on its seed alone, as in other people's games."""
    external: bool = False
    """Each slot is another program: slow to start, and worth having few of."""
    steps_per_second: float = 10.0
    """Playback speed of a video."""
    hint: str = ""
    """Shown when training starts: for a simulator, how to play the real game instead."""
    settled: tuple[tuple[str, Any], ...] = ()
    """Game settings that only opening the game decides, and that a run keeps."""
    rules_version: int | None = None
    """Of the battle simulator, whose scores compare only under the same rules."""
    side_N: tuple[str, ...] = ()
    """Each agent's side, in a game of rivals; empty where all play together."""
    kind_N: tuple[int, ...] = ()
    """Agents with the same spaces have the same number; empty where all do."""
    obs_parts: tuple[tuple[str, tuple[int, ...]], ...] = ()
    """The key and shape of each part of a lone agent's observation, before it was flattened. Only a Dict's
    parts have keys."""
    choice_counts: tuple[int, ...] = ()
    """The size of each choice in a Python game's action, whose combinations `n_actions` counts."""
    entities: Entities | None = None
    input_size: int = 0
    """In the spec that an agent's network is built from: its observation, last action and id together."""
    last_action_size: int = 0
    """How many of those are the last action, which follows the observation."""
    maps: tuple["EnvSpec", ...] = ()
    """Each map's own, where the game has several. Networks are built from those, and never from this one."""

    @property
    def groups(self) -> tuple[tuple[int, ...], ...]:
        """The agents that can share weights: those of one kind on one side."""
        members: dict[object, list[int]] = {}
        for n in range(self.n_agents):
            members.setdefault((self.side_N[n : n + 1], self.kind_N[n : n + 1]), []).append(n)
        return tuple(map(tuple, members.values()))

    @property
    def discrete(self) -> bool:
        return self.action_bounds is None


@dataclass(frozen=True)
class Step:
    """Every slot, just now. The arrays are valid until the environment's next call."""

    obs_ENO: Array
    state_ES: Floats
    mask_ENA: Flags
    """Which actions are available; all true where the game has no masks. Where actions are continuous, which
    dimensions count: none for an absent agent."""
    reward_EN: Floats
    """Paid by the latest step, a team's reward repeated for each member; zero in a slot that stood still."""
    terminated_E: Flags
    """The game ended: nothing follows, so never bootstrap."""
    truncated_E: Flags
    """A time limit cut the game short, and `obs_ENO` is its true last observation."""
    crashed_E: Flags
    """The game failed: the episode is over and counts for nothing."""
    measures: Mapping[str, Array] = field(default_factory=dict)
    """The game's own measures of each finished episode, `[E]`, named as their mean is: `win_rate`."""
    reported_E: Sequence[Mapping[str, float]] = ()
    """The numbers in each finished episode's last `info`, whose names may vary. Empty for built-in games."""
    opponent_E: Sequence[str] = ()
    """Whom each episode drew, where there are several opponents."""

    @property
    def done_E(self) -> Flags:
        return self.terminated_E | self.truncated_E | self.crashed_E

    def of_slots(self, slot_K: Array | slice = slice(None)) -> "Step":
        """A copy of their arrays, without what the game says of finished episodes."""
        slot_K = np.arange(len(self.obs_ENO))[slot_K]
        arrays: dict[str, Any] = {k: v[slot_K] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return Step(**arrays)


class BatchEnv(Protocol):
    """A fixed number of slots, each its own game. Slots count as finished until their first reset."""

    @property
    def spec(self) -> EnvSpec: ...

    def reset(self, which_E: Flags, seed_E: Seeds) -> Step:
        """Restart the chosen slots and leave the others untouched. An episode depends on its seed alone."""

    def step(self, action_EN: Array) -> Step:
        """Advance live slots; continuous actions are `[E, N, A]`.

        Finished slots ignore their action and hold their last observation, flags and measures until reset.
        """

    def close(self) -> None: ...


class Policy(Protocol):
    """Trained agents, scripted baselines and smoothed agents alike."""

    @property
    def memory_size(self) -> int:
        """Floats that each agent carries from step to step. The caller zeroes them when an episode starts."""

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        """Actions for all slots and the next memory. `rng` is the only source of chance."""


@runtime_checkable
class Restorable(Protocol):
    """An environment whose whole state can be saved, also into another process."""

    def snapshot(self) -> Snapshot:
        """Copies of all that decides the future of every slot, random streams and step counts included."""

    def restore(self, snapshot: Snapshot) -> Step: ...


@runtime_checkable
class Drawable(Protocol):
    def draw(self, slot: int) -> NDArray[np.uint8]:
        """An RGB picture of one slot, `[height, width, 3]`."""


@runtime_checkable
class Scripted(Protocol):
    def heuristic(self) -> Policy:
        """The scripted baseline for this environment's slots."""


def is_rate(measure: str) -> bool:
    """Such a measure runs from 0 to 1, and is shown as a percentage."""
    return measure.endswith("_rate")


def network_input(obs: Array) -> Floats:
    """Pixels scaled to [0, 1]. Floats pass through, so noise may be added after this."""
    return obs.astype(np.float32) / np.float32(255) if obs.dtype == np.uint8 else obs
