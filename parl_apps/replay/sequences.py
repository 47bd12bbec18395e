"""A round's rows as sequences that a recurrence can take, packed with no padding.

A stream is one agent of one game; a round is `T` rows of `S` streams, and a row's index is `t * S + s`.
"""

from dataclasses import dataclass

import numpy as np

from parl_apps.envs.contract import Array, Flags


@dataclass(frozen=True)
class Packed:
    row_B: Array
    """All first steps, the longest sequence's first, then all second steps, and so on."""
    first_row_T: Array

    @property
    def start_Q(self) -> Array:
        return self.row_B[: self.first_row_T[1]]


@dataclass(frozen=True)
class Sequences:
    start_Q: Array
    length_Q: Array
    n_streams: int

    @classmethod
    def cut(cls, starts_TS: Flags, wanted_TS: Flags) -> "Sequences":
        """Each begins at a start or at the first row, and ends with its last wanted row, if it has any."""
        n_rows, n_streams = starts_TS.shape
        starts_ST = starts_TS.T.copy()
        starts_ST[:, 0] = True
        first_Q = np.flatnonzero(starts_ST)
        end_Q = np.maximum.reduceat(wanted_TS.T.ravel() * np.arange(1, starts_ST.size + 1), first_Q)
        kept_Q = end_Q > first_Q
        stream_Q, t_Q = np.divmod(first_Q[kept_Q], n_rows)
        return cls(t_Q * n_streams + stream_Q, (end_Q - first_Q)[kept_Q], n_streams)

    def __len__(self) -> int:
        return len(self.start_Q)

    def packed(self, which: Array | slice = slice(None)) -> Packed:
        start_Q, length_Q = self.start_Q[which], self.length_Q[which]
        order_Q, t_T1 = np.argsort(-length_Q, kind="stable"), np.arange(length_Q.max())[:, None]
        running_TQ = t_T1 < length_Q[order_Q]
        row_B = (start_Q[order_Q] + t_T1 * self.n_streams)[running_TQ]
        return Packed(row_B, np.concatenate([[0], running_TQ.sum(axis=1).cumsum()]))

    def minibatches(self, count: int, rng: np.random.Generator) -> list[Packed]:
        """Every sequence once, in a random order. There are fewer where sequences are few."""
        return [self.packed(part) for part in np.array_split(rng.permutation(len(self)), count) if len(part)]
