"""Any Gymnasium action space as one choice, or as one bounded vector.

A space of several choices becomes one choice among their combinations, the last part counting fastest.
If any part is continuous the whole is a vector, in which a choice is an interval cut into equal bins.
"""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
from gymnasium import spaces

from parl_apps.envs.adapters.values import MASK, as_numbers, bits, entries, entry, mapping, numbers
from parl_apps.envs.contract import Array
from parl_apps.envs.faults import BadValueError, shown
from parl_apps.errors import UserError

Bounds = tuple[tuple[float, ...], tuple[float, ...]]
MAX_COMBINATIONS = 2**16


def _leaves(space: Any) -> list[Any]:
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return [leaf for part in parts for leaf in _leaves(part)]
    return [space]


def _is_continuous(leaf: Any) -> bool:
    return isinstance(leaf, spaces.Box) and leaf.dtype.kind == "f"


def _is_playable(leaf: Any) -> bool:
    if isinstance(leaf, spaces.Box):
        return leaf.is_bounded()
    return isinstance(leaf, (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary))


def _choices(leaf: Any) -> tuple[Array, Array]:
    """The first value and the number of values of each choice in a discrete leaf, in the leaf's shape."""
    if isinstance(leaf, spaces.MultiBinary):
        return np.zeros(leaf.shape, np.int64), np.full(leaf.shape, 2)
    if isinstance(leaf, spaces.Box):
        return leaf.low.astype(np.int64), leaf.high.astype(np.int64) - leaf.low.astype(np.int64) + 1
    counts = leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
    return np.asarray(leaf.start, np.int64), np.asarray(counts, np.int64)


def _assembled(space: Any, leaf_values: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assembled(part, leaf_values) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assembled(part, leaf_values) for part in space)
    return next(leaf_values)


def _rows(what: str, mask: Any, counts: Array) -> list[Array]:
    if counts.ndim == 0:
        return [bits(what, mask, (int(counts),))]
    parts = zip(entries(what, mask, len(counts)), counts, strict=True)
    return [
        row for index, (part, count) in enumerate(parts) for row in _rows(f"{what}[{index}]", part, count)
    ]


def _mask_rows(what: str, space: Any, mask: Any) -> list[Array]:
    """A row for each choice, from a mask of the form that `space.sample` takes."""
    parts: list[tuple[Any, Any, Any]]
    if isinstance(space, spaces.Dict):
        parts = [(key, part, entry(what, mapping(what, mask), key)) for key, part in space.items()]
    elif isinstance(space, spaces.Tuple):
        parts = list(zip(range(len(space)), space, entries(what, mask, len(space)), strict=True))
    elif mask is None:
        return [np.ones(count, np.bool_) for count in _choices(space)[1].flat]
    elif isinstance(space, spaces.MultiBinary):
        fixed = numbers(what, mask, space.shape).ravel()
        if not np.isin(fixed, (0, 1, 2)).all():
            raise BadValueError(f"{shown(fixed.tolist())} as {what}, which may hold only 0, 1 and 2 (either)")
        return [np.array([value != 1, value != 0]) for value in fixed]
    else:
        return _rows(what, mask, _choices(space)[1])
    return [row for key, part, inner in parts for row in _mask_rows(f"{what}[{key!r}]", part, inner)]


class Actions:
    """`size` and `bounds` are the `n_actions` and `action_bounds` of an `EnvSpec`."""

    def __init__(self, game: str, space: Any) -> None:
        self._game, self._space, self._leaves = game, space, _leaves(space)
        if not self._leaves or not all(map(_is_playable, self._leaves)):
            raise UserError(
                f"{game} has the action space {space}; its parts must be Discrete, MultiDiscrete, MultiBinary"
                " or a Box with finite bounds, so wrap the game to give those"
            )
        self._choices = [None if _is_continuous(leaf) else _choices(leaf) for leaf in self._leaves]
        self.counts = [int(count) for choices in self._choices if choices for count in choices[1].flat]
        self._ends = np.cumsum([math.prod(leaf.shape) for leaf in self._leaves])[:-1]
        self._first = int(space.start) if isinstance(space, spaces.Discrete) else None
        self.bounds: Bounds | None = None
        self.size = math.prod(self.counts)
        if None in self._choices:
            self.bounds = (self._limits("low", -1.0), self._limits("high", 1.0))
            self.size = len(self.bounds[0])
        elif len(self.counts) > 1 and self.size > MAX_COMBINATIONS:
            raise UserError(
                f"{game} has the action space {space}, whose combinations are over the limit of"
                f" {MAX_COMBINATIONS:,}; wrap the game to give fewer, or to give each part to an agent"
            )

    def _limits(self, side: str, of_a_choice: float) -> tuple[float, ...]:
        limits = [
            getattr(leaf, side) if _is_continuous(leaf) else np.full(leaf.shape, of_a_choice)
            for leaf in self._leaves
        ]
        return tuple(limit for array in limits for limit in array.ravel().tolist())

    def native(self, action: Array) -> Any:
        """What the game's own `step` takes."""
        if self._first is not None:
            return int(action) + self._first
        flat = action if self.bounds else np.array(np.unravel_index(action, self.counts))
        pieces = np.split(flat, self._ends) if len(self._ends) else [flat]
        return _assembled(self._space, map(self._leaf_value, self._leaves, self._choices, pieces))

    def _leaf_value(self, leaf: Any, choices: tuple[Array, Array] | None, piece: Array) -> Any:
        piece = piece.reshape(leaf.shape)
        if choices is None:
            return piece.astype(leaf.dtype).clip(leaf.low, leaf.high)
        firsts, counts = choices
        if self.bounds:
            piece = np.floor((piece + 1) / 2 * counts).clip(0, counts - 1)
        value = firsts + piece.astype(np.int64)
        return int(value) if isinstance(leaf, spaces.Discrete) else np.asarray(value, leaf.dtype)

    def mask(self, given: Any, what: str = MASK) -> Array | None:
        """Which of the `size` choices a game's mask allows; None if there is nothing to forbid."""
        if given is None or not self.counts:
            return None
        if self.bounds:
            raise UserError(
                f"{self._game} masks its actions, but some are continuous; masks need all to be discrete"
            )
        if self._first is not None:
            return bits(what, given, (self.size,))
        flat = as_numbers(given)
        if flat is not None and flat.shape == (sum(self.counts),):  # the rows end to end, as in sb3-contrib
            rows = np.split(bits(what, flat, flat.shape), np.cumsum(self.counts)[:-1])
        elif flat is not None and flat.shape == (self.size,):
            rows = [bits(what, flat, flat.shape)]
        else:
            rows = _mask_rows(what, self._space, given)
        return reduce(np.logical_and.outer, rows).ravel()
