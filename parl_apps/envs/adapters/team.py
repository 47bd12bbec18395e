"""Agents whose spaces may differ, as rows of equal length."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from parl_apps.envs.adapters.actions import Actions
from parl_apps.envs.adapters.observations import reader_for
from parl_apps.envs.adapters.values import MASK, as_numbers
from parl_apps.envs.contract import Array
from parl_apps.errors import UserError


def _without_mask(space: Any) -> Any:
    if isinstance(space, spaces.Dict) and MASK in space.spaces:
        return spaces.Dict({key: part for key, part in space.items() if key != MASK})
    return space


class Team:
    """Every possible agent has a row, padded with zeros to the largest observation and action."""

    def __init__(
        self, game: str, agents: Sequence[Any], observations: Sequence[Any], actions: Sequence[Any]
    ) -> None:
        self.agents = list(agents)
        self._keyed = [isinstance(space, spaces.Dict) for space in observations]
        self._readers = [
            reader_for(game, _without_mask(space), f"agent {agent}'s observation")
            for agent, space in zip(agents, observations, strict=True)
        ]
        self._actions = [Actions(game, space) for space in actions]
        sizes, bounds = [reader.size for reader in self._readers], [each.bounds for each in self._actions]
        if None in bounds and any(bounds):
            raise UserError(f"{game} mixes discrete and continuous actions, which no algorithm here learns")
        self.n_actions = max(each.size for each in self._actions)
        self.choice_counts = tuple(max(self._actions, key=lambda each: each.size).counts)
        self._rescales = len(set(bounds)) > 1
        self.bounds = ((-1.0,) * self.n_actions, (1.0,) * self.n_actions) if self._rescales else bounds[0]
        kinds = [(size, each.size, each.bounds) for size, each in zip(sizes, self._actions, strict=True)]
        self.kind_N = tuple(map(kinds.index, kinds)) if len(set(kinds)) > 1 else ()
        self.blank_NO = np.zeros((len(agents), max(sizes)), np.float32)

    def native(self, row: int, action: Array) -> Any:
        actions = self._actions[row]
        if self._rescales and actions.bounds:
            low_A, high_A = np.array(actions.bounds)
            action = low_A + (action[: actions.size] + 1) / 2 * (high_A - low_A)
        return actions.native(action)

    def rows(self, seen: Mapping[int, tuple[Any, Any]]) -> tuple[Array, Array]:
        """`obs_NO` and `mask_NA`, from the observation and mask of each row that is present.

        An absent agent sees zeros and has only action 0; where actions are continuous, none.
        """
        obs_NO, mask_NA = self.blank_NO.copy(), np.zeros((len(self.agents), self.n_actions), np.bool_)
        mask_NA[:, 0] = self.bounds is None
        for row, (obs, mask) in seen.items():
            if not self._keyed[row] and isinstance(obs, dict) and obs.keys() == {"observation", MASK}:
                obs = obs["observation"]  # Such games often declare the space of this part alone.
            obs_NO[row, : self._readers[row].size] = self._readers[row].read(obs)
            mask_NA[row, : self._actions[row].size] = self._allowed(row, mask)
        return obs_NO, mask_NA

    def _allowed(self, row: int, mask: Any) -> Any:
        if mask is None:
            return True
        actions, flat = self._actions[row], as_numbers(mask)
        if flat is not None and flat.shape == (self.n_actions,) and not flat[actions.size :].any():
            mask = flat[: actions.size]  # EPyMARL pads masks to the longest.
        allowed = actions.mask(mask, f"agent {self.agents[row]}'s {MASK}")
        return True if allowed is None else allowed
