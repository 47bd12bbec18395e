"""A queue of 32-bit words in one array, of which it touches little more than it has ever held at once.

The system gives memory only to pages that are written. Episodes are far smaller than the room for the
largest, so a queue that went round all of that room would take several times the memory that it needs.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array


class Ring:
    """A word is known by its number, which counts all that were appended before it."""

    def __init__(self, most_words: int) -> None:
        self.most_words = most_words
        self.first = self.end = 0
        self._size, self._first_place = 1, 0

    @cached_property
    def _room(self) -> Array:
        return np.empty(self.most_words, np.uint32)

    @property
    def words(self) -> Array:
        """The part of the room that the queue goes round."""
        return self._room[: self._size]

    def __len__(self) -> int:
        return self.end - self.first

    def place_of(self, number: Any) -> Any:
        return (number - self.first + self._first_place) % self._size

    def _spans(self, first: int, count: int) -> tuple[Array, Array]:
        before_wrap = self.words[self.place_of(first) :][:count]
        return before_wrap, self.words[: count - len(before_wrap)]

    def held(self) -> tuple[Array, Array]:
        """All the words in order, before and after the place where they wrap round."""
        return self._spans(self.first, len(self))

    def drop(self, count: int) -> None:
        self.first, self._first_place = self.first + count, self.place_of(self.first + count)

    def append(self, words: Array) -> None:
        if (needed := len(self) + len(words)) > self.most_words:
            raise ValueError(f"{needed:,} words do not fit in a buffer of {self.most_words:,}")
        if needed > self._size:
            self._grow(min(needed + needed // 16, self.most_words))
        before_wrap, after_wrap = self._spans(self.end, len(words))
        before_wrap[:], after_wrap[:] = words[: len(before_wrap)], words[len(before_wrap) :]
        self.end += len(words)

    def _grow(self, size: int) -> None:
        before_wrap, after_wrap = self.held()
        if len(after_wrap):
            self._first_place = size - len(before_wrap)
            self._room[self._first_place : size] = before_wrap
        self._size = size

    def refill(self, parts: Sequence[Array], end: int) -> None:
        """With what `held` gave, when the queue ended at `end`."""
        self.first = self.end = end - sum(map(len, parts))
        for words in parts:
            self.append(words)
