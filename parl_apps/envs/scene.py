"""A game as shapes, for the viewer. `U` counts its pieces; y points up."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from parl_apps.envs.contract import Array, Floats

Outline = list[tuple[float, float]]
POSE = ("x", "y", "angle", "health", "shield", "target")
"""What changes of a piece. Its target is the piece that it fired on in the latest step, or -1."""


@dataclass(frozen=True)
class Piece:
    name: str
    radius: float
    outline: Outline | None = None
    """Around its place, at an angle of 0. Without one, it is a disc."""
    army: int | None = None
    number: int | None = None
    """Written on it."""
    max_health: float = 0
    """0 for a piece that cannot be hurt."""
    max_shield: float = 0
    sight: float = 0
    heals: bool = False


@dataclass(frozen=True)
class Table:
    """A part of an observation: rows of equal length, one after another."""

    start: int
    columns: tuple[str, ...]
    rows: list[int] | list[str]
    """Each is a name, or the piece that it describes, which is unseen while the row is all zeros."""


@dataclass(frozen=True)
class Stage:
    """What stays the same through an episode."""

    ground: list[tuple[str, Outline]]
    """Colours and their shapes, from the back to the front."""
    pieces: list[Piece]
    """The agents come first, in their order."""
    actions_N: list[list[str | int]]
    """Each is a name, or the piece that it is aimed at."""
    tables_N: list[list[Table]]


@runtime_checkable
class Staged(Protocol):
    def stage(self, slot: int) -> Stage: ...

    def poses(self, slot: int) -> Floats:
        """`[U, len(POSE)]`."""


@runtime_checkable
class Marking(Protocol):
    """A game or a policy that interferes with the agents, as an attacker does."""

    def marks(self) -> Mapping[str, Array]:
        """By what was done in the latest step, such as `action forced`, to whom: `[E, N]` flags or sizes."""


def box(left: float, bottom: float, right: float, top: float) -> Outline:
    return [(left, bottom), (right, bottom), (right, top), (left, top)]
