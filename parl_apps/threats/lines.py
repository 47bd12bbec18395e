"""Lines: episodes whose forced actions are fixed beforehand. `K` counts those of one line."""

from collections.abc import Sequence

import numpy as np

from parl_apps.envs.contract import Array, Floats, Policy, Step
from parl_apps.errors import UserError
from parl_apps.threats.forcing import UNFORCED, force, forcible

Forced = Sequence[tuple[int, int, int]]
"""Each forced action's step, agent and action, all counted from 0."""


class LineError(UserError):
    """A line forces an action that is not available, or that the policy chose itself."""


def as_table(lines: Sequence[Forced], width: int) -> Array:
    """`[lines, width, 3]`. The rest of each row is at a step that never comes."""
    rows = [[*forced, *[(-1, 0, 0)] * (width - len(forced))] for forced in lines]
    return np.array(rows, np.int64).reshape(len(lines), width, 3)


def due(table_EK3: Array, steps_E: Array, n_agents: int) -> Array:
    """`[E, N]`: what each line forces after so many steps."""
    forced_EN = np.full((len(steps_E), n_agents), UNFORCED)
    slot_X, k_X = np.nonzero(table_EK3[..., 0] == steps_E[:, None])
    forced_EN[slot_X, table_EK3[slot_X, k_X, 1]] = table_EK3[slot_X, k_X, 2]
    return forced_EN


class Following:
    """A policy under one line after another, an episode each, in the order that `each_episode` begins them.

    Its memory ends with the line's number, from 1, and the steps so far.
    """

    def __init__(self, policy: Policy, lines: Sequence[Forced]) -> None:
        self._policy, self.memory_size = policy, policy.memory_size + 2
        self._table_LK3, self._begun = as_table([(), *lines], max(map(len, lines))), 0

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        next_ENM, (line_E, steps_E) = memory_ENM.copy(), memory_ENM[:, 0, -2:].T.astype(np.int64)
        for slot in np.flatnonzero((line_E == 0) & ~step.done_E):
            line_E[slot] = self._begun = self._begun + 1
        chosen_EN, own_ENM = self._policy.act(step, memory_ENM[..., :-2].copy(), rng)
        forced_EN = due(self._table_LK3[line_E * ~step.done_E], steps_E, chosen_EN.shape[1])
        slot_X, agent_X = np.nonzero(forced_EN != UNFORCED)
        if not forcible(step.mask_ENA, chosen_EN)[slot_X, agent_X, forced_EN[slot_X, agent_X]].all():
            raise LineError("the game or the policy no longer plays as it was certified; certify it again")
        action_EN, next_ENM[..., :-2] = force(self._policy, chosen_EN, own_ENM, forced_EN)
        next_ENM[..., -2], next_ENM[..., -1] = line_E[:, None], steps_E[:, None] + 1
        return action_EN, next_ENM
