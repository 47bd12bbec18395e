"""What an actor hands to the learner."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, Flags, Floats

CHOSEN, SHOWN = "chosen_under_attack", "shown_under_attack"
"""Extras that an attacker adds: the agents' own choices, or the observations that stand for the game's."""
_WORTH_PACKING = 2**15
"""Values in an array."""


@dataclass(frozen=True)
class Trajectory:
    """`T` consecutive rows of each of `E` slots; the next trajectory goes on where this one stops.

    A row holds what the agents saw, what they did and what that paid. An episode of L steps takes L + 1
    rows: its closing row holds the last observation alone, and the row after that opens a new episode.
    """

    obs_TENO: Array
    """For pixel games only the newest frame of each stack, `[T, E, N, 1, height, width]`."""
    state_TES: Floats
    mask_TENA: Flags
    action_TEN: Array
    """Integers, or `[T, E, N, A]` floats within the game's bounds."""
    reward_TEN: Floats
    opening_TE: Flags
    """The first row of an episode. If the row before is no closing row, that episode was lost to a crash
    and its last action has no known outcome."""
    closing_TE: Flags
    """The row after an episode's last action; its own action and reward mean nothing."""
    terminated_TE: Flags
    """A closing row at which the game really ended, as against one cut short by a time limit."""
    extras: dict[str, Array] = field(default_factory=dict)
    """What the Behaviour returned beside its actions, `[T, E, ...]`."""
    first_memory_ENM: Floats | None = None
    """What the agents remembered at the first row."""
    true_obs_TENO: Array | None = None
    """The game's own observations, where `obs_TENO` holds them under noise."""
    following: "Trajectory | None" = None
    """The next round's first row, to bootstrap from. Its action and reward are not known yet."""
    map: int | None = None
    """Its place among the run's maps, which is 0 unless there are several."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A large battle's observations travel packed: encrypting them whole took longer than playing it."""
        from parl_apps.replay.packing import packed  # loads Numba

        large = {
            name: (packed(array), array.shape)
            for name in ("obs_TENO", "state_TES")
            if (array := getattr(self, name)).dtype == np.float32 and array.size >= _WORTH_PACKING
        }
        return _from_parts, ({name: value for name, value in vars(self).items() if name not in large}, large)

    @property
    def has_choice_TEN(self) -> Flags:
        """False for an agent that is dead or absent: it has one discrete action, or no continuous one."""
        is_discrete = self.action_TEN.ndim == 3
        return self.mask_TENA.sum(axis=3) > is_discrete

    @property
    def chosen_TEN(self) -> Array:
        """The agents' own choices, which differ from `action_TEN` where an attacker forced another."""
        return self.extras.get(CHOSEN, self.action_TEN)

    def with_following(self) -> "Trajectory":
        """`T + 1` rows, without the extras."""
        ours, theirs = vars(self), vars(self.following)
        names = [name for name in ours if "_TE" in name and ours[name] is not None]
        rows: dict[str, Any] = {name: np.concatenate([ours[name], theirs[name]]) for name in names}
        return Trajectory(**rows, first_memory_ENM=self.first_memory_ENM)

    @classmethod
    def side_by_side(cls, parts: Sequence["Trajectory"]) -> "Trajectory":
        """Several actors' slots as one batch."""
        if len(parts) == 1:
            return parts[0]

        def joined(name: str, values: list[Any]) -> Any:
            if isinstance(values[0], dict):
                return {key: joined(key, [value[key] for value in values]) for key in values[0]}
            if isinstance(values[0], Trajectory):
                return cls.side_by_side(values)
            return None if values[0] is None else np.concatenate(values, axis=int(name != "first_memory_ENM"))

        return cls(**joined("", [vars(part) for part in parts]))


def _from_parts(plain: dict[str, Any], large: dict[str, Any]) -> Trajectory:
    from parl_apps.replay.packing import unpacked

    arrays: dict[str, Any] = {name: unpacked(*parts) for name, parts in large.items()}
    return Trajectory(**plain, **arrays)
