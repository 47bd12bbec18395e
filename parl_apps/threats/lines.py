"""Lines: episodes whose forced actions are fixed beforehand. `K` counts those of one line."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Flags, Floats, Policy, Step
from parl_apps.errors import UserError
from parl_apps.runs.certificate import GameRecord, read_certificate
from parl_apps.threats.actions import ForcedActions
from parl_apps.threats.forcing import UNFORCED, force

Forced = Sequence[tuple[int, int, int]]
"""Each forced action's step, agent and action, all counted from 0."""
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LosingLines:
    """Those that a certificate keeps, each with its start."""

    source: str
    policy_sha256: str
    game: GameRecord
    seeds: tuple[int, ...]
    forced: tuple[Forced, ...]

    @classmethod
    def read(cls, source: str, spec: EnvSpec) -> "LosingLines":
        certificate = read_certificate(Path(source).expanduser())
        if certificate.method != "actions":
            raise UserError(
                f"--losing-lines takes a certificate of --method actions, and {source} is of another"
            )
        if not (lost := [start for start in certificate.stated.starts if start.outcome == "lost"]):
            raise UserError(f"{source} found no losing line; leave --losing-lines out")
        fits = all(n < spec.n_agents and a < spec.n_actions for start in lost for _, n, a in start.forced)
        if certificate.game.env != spec.name or not fits:
            raise UserError(
                f"the losing lines of {source} are for {certificate.game.env} as it was certified, and do "
                f"not fit {spec.name} as it is played here; certify a policy on this game"
            )
        seeds, forced = zip(*((start.seed, tuple(start.forced)) for start in lost), strict=True)
        return cls(source, certificate.policy.sha256, certificate.game, seeds, forced)

    def warn_of_another_game(self, spec: EnvSpec) -> None:
        """The same seed begins another episode against another opponent, or under other rules."""
        if (self.game.title, self.game.horizon) != (spec.title, spec.max_steps):
            _log.warning(
                "The lines of %s lose within %d steps of %s. This is %d steps of %s, where they may not",
                *(self.source, self.game.horizon, self.game.title, spec.max_steps, spec.title),
            )


def as_table(lines: Sequence[Forced], width: int) -> Array:
    """`[lines, width, 3]`. The rest of each row is at a step that never comes."""
    rows = [[*forced, *[(-1, 0, 0)] * (width - len(forced))] for forced in lines]
    return np.array(rows, np.int64).reshape(len(lines), width, 3)


def due(table_EK3: Array, steps_E: Array, mask_ENA: Flags) -> Array:
    """`[E, N]`: what each line forces after so many steps. Another policy may not have that action then."""
    forced_EN = np.full(mask_ENA.shape[:2], UNFORCED)
    slot_X, k_X = np.nonzero(table_EK3[..., 0] == steps_E[:, None])
    agent_X, action_X = table_EK3[slot_X, k_X, 1:].T
    forced_EN[slot_X, agent_X] = np.where(mask_ENA[slot_X, agent_X, action_X], action_X, UNFORCED)
    return forced_EN


class Following:
    """A policy under one line after another, an episode each, in the order that `each_episode` begins them.

    Its memory ends with the line's number, from 1, and the steps so far.
    """

    _replaced_EN: Flags

    def __init__(self, policy: Policy, lines: Sequence[Forced]) -> None:
        self._policy, self.memory_size = policy, policy.memory_size + 2
        self._table_LK3, self._begun = as_table([(), *lines], max(map(len, lines))), 0

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        next_ENM, (line_E, steps_E) = memory_ENM.copy(), memory_ENM[:, 0, -2:].T.astype(np.int64)
        for slot in np.flatnonzero((line_E == 0) & ~step.done_E):
            line_E[slot] = self._begun = self._begun + 1
        chosen_EN, own_ENM = self._policy.act(step, memory_ENM[..., :-2].copy(), rng)
        forced_EN = due(self._table_LK3[line_E * ~step.done_E], steps_E, step.mask_ENA)
        action_EN, next_ENM[..., :-2] = force(self._policy, chosen_EN, own_ENM, forced_EN)
        next_ENM[..., -2], next_ENM[..., -1] = line_E[:, None], steps_E[:, None] + 1
        self._replaced_EN = action_EN != chosen_EN
        return action_EN, next_ENM

    def marks(self) -> Mapping[str, Array]:
        return {ForcedActions.mark: self._replaced_EN}
