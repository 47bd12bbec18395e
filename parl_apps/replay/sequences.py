"""A round's rows as sequences that a recurrence can take, packed with no padding.

A round is `T` rows of `E` games, and a row's index is `t * E + e`. A row holds a whole team, so a sequence
never parts teammates.
"""

from dataclasses import dataclass

import numpy as np

from parl_apps.envs.contract import Array, Flags


@dataclass(frozen=True)
class Packed:
    row_R: Array
    """All first steps, the longest sequence's first, then all second steps, and so on."""
    first_row_T: Array

    @property
    def start_Q(self) -> Array:
        return self.row_R[: self.first_row_T[1]]


@dataclass(frozen=True)
class Sequences:
    start_Q: Array
    length_Q: Array
    n_games: int

    @classmethod
    def cut(cls, opening_TE: Flags, wanted_TE: Flags, length: int) -> "Sequences":
        """One begins with each episode and every `length` rows. It ends with its last wanted row, if any."""
        n_rows, n_games = opening_TE.shape
        starts_ET = opening_TE.T | (np.arange(n_rows) % length == 0)
        first_Q = np.flatnonzero(starts_ET)
        end_Q = np.maximum.reduceat(wanted_TE.T.ravel() * np.arange(1, starts_ET.size + 1), first_Q)
        kept_Q = end_Q > first_Q
        game_Q, t_Q = np.divmod(first_Q[kept_Q], n_rows)
        return cls(t_Q * n_games + game_Q, (end_Q - first_Q)[kept_Q], n_games)

    def __len__(self) -> int:
        return len(self.start_Q)

    def packed(self, which: Array | slice = slice(None)) -> Packed:
        start_Q, length_Q = self.start_Q[which], self.length_Q[which]
        order_Q, t_T1 = np.argsort(-length_Q, kind="stable"), np.arange(length_Q.max())[:, None]
        running_TQ = t_T1 < length_Q[order_Q]
        row_R = (start_Q[order_Q] + t_T1 * self.n_games)[running_TQ]
        return Packed(row_R, np.concatenate([[0], running_TQ.sum(axis=1).cumsum()]))

    def minibatches(self, count: int, rng: np.random.Generator) -> list[Packed]:
        """Every sequence once, in a random order. There are fewer where sequences are few."""
        return [self.packed(part) for part in np.array_split(rng.permutation(len(self)), count) if len(part)]
