"""From a value of any Gymnasium space to a flat vector, laid out as `gymnasium.spaces.flatten` does."""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from parl_apps.envs.adapters.values import entries, entry, mapping, numbers
from parl_apps.envs.contract import Array
from parl_apps.envs.faults import BadValueError, shown
from parl_apps.errors import UserError

MAX_VALUES = 2**24
WORD_BINS = 128


@dataclass(frozen=True)
class Reader:
    size: int
    read: Callable[[Any], Array]


def reader_for(game: str, space: Any, what: str = "the observation") -> Reader:
    reader = _reader(game, space, what)
    if reader.size > MAX_VALUES:
        raise UserError(
            f"{game} has {reader.size:,} values in {what}, over the limit of {MAX_VALUES:,};"
            " wrap the game to give fewer"
        )
    return reader


def parts_of(space: spaces.Space) -> tuple[tuple[str, tuple[int, ...]], ...]:
    parts = space.items() if isinstance(space, spaces.Dict) else [("", space)]
    return tuple((str(key), part.shape or ()) for key, part in parts)


def _reader(game: str, space: Any, what: str) -> Reader:
    if isinstance(space, (spaces.Box, spaces.MultiBinary)):
        shape = space.shape
        return Reader(spaces.flatdim(space), lambda value: numbers(what, value, shape).ravel())
    if isinstance(space, (spaces.Discrete, spaces.MultiDiscrete)):
        return _one_hots(space, what)
    if isinstance(space, spaces.Dict):
        keyed = {key: reader_for(game, part, f"{what}[{key!r}]") for key, part in space.items()}
        return _joined(
            list(keyed.values()), lambda value: [entry(what, mapping(what, value), k) for k in keyed]
        )
    if isinstance(space, spaces.Tuple):
        parts = [reader_for(game, part, f"{what}[{index}]") for index, part in enumerate(space)]
        return _joined(parts, lambda value: entries(what, value, len(parts)))
    try:
        return Reader(spaces.flatdim(space), partial(_member, space, what))
    except (ValueError, NotImplementedError):
        if isinstance(space, spaces.Space) and space.dtype is not None and space.dtype.kind == "U":
            return Reader(WORD_BINS, partial(_words, what))
    raise UserError(
        f"{game} has the space {space} for {what}, which is not a fixed number of values;"
        " wrap the game so that it is"
    )


def _joined(parts: list[Reader], split: Callable[[Any], Any]) -> Reader:
    def read(value: Any) -> Array:
        pieces = [part.read(piece) for part, piece in zip(parts, split(value), strict=True)]
        return np.concatenate(pieces) if pieces else np.zeros(0)

    return Reader(sum(part.size for part in parts), read)


def _one_hots(space: Any, what: str) -> Reader:
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(np.int64)
    starts, offsets, size = (
        np.ravel(space.start).astype(np.int64),
        counts.cumsum() - counts,
        int(counts.sum()),
    )

    lone = range(int(starts[0]), int(starts[0]) + size) if space.shape == () else range(0)

    def read(value: Any) -> Array:
        flat = np.zeros(size, np.float32)
        if isinstance(value, (int, np.integer)) and int(value) in lone:  # the usual case, and far quicker
            flat[int(value) - lone.start] = 1
            return flat
        places = numbers(what, value, space.shape).ravel() - starts
        if not ((places >= 0) & (places < counts) & (places == np.floor(places))).all():
            raise BadValueError(f"{shown(value)} as {what}, which is not in {space}")
        flat[offsets + places.astype(np.int64)] = 1
        return flat

    return Reader(size, read)


def _member(space: spaces.Space, what: str, value: Any) -> Array:
    """`Text`, `OneOf`, and spaces that register a `flatten` of their own."""
    if value not in space:
        raise BadValueError(f"{shown(value)} as {what}, which is not in {space}")
    return np.asarray(spaces.flatten(space, value))


def _words(what: str, text: Any) -> Array:
    """Free text, such as MiniGrid's mission: a 1 at the hash of each word, and of each pair of neighbours."""
    if not isinstance(text, str):
        raise BadValueError(f"{shown(text)} as {what}, which must be text")
    words = re.findall(r"\w+", text.lower())
    flat = np.zeros(WORD_BINS, np.float32)
    for term in (*words, *map(" ".join, pairwise(words))):
        flat[zlib.crc32(term.encode()) % WORD_BINS] = 1
    return flat
