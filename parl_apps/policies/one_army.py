"""One army of a policy that was trained to play both, as an ordinary team."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats, Step
from parl_apps.envs.opponents import SIDES
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError
from parl_apps.policies.armies import Army, armies_of
from parl_apps.tasks.base.contract import Behaviour, Extras

if TYPE_CHECKING:
    from parl_apps.runtime.backend import paddle


@dataclass(frozen=True)
class Part:
    """Which side of a game of rivals a team is."""

    whole: EnvSpec
    side: str

    @classmethod
    def playing(cls, trained: tuple[Army, Army], game: GameSettings, army: int) -> Part:
        """The side that was trained with that army's units; where both were, the one that stood there."""
        from parl_apps.envs.battle.battles import Battles  # loads Numba
        from parl_apps.envs.battle.rivals import joined_spec

        here = armies_of(game)[army]
        side = 1 - army if trained[army].units != here.units == trained[1 - army].units else army
        if difference := trained[side].difference(here, game.env):
            raise UserError(f"its {SIDES[side]} army was trained {difference}")
        return cls(joined_spec(*Battles(game, 1).specs[:: 1 if side == army else -1]), SIDES[side])


class OneArmy(Behaviour):
    """Its rivals' rows are blank, which changes nothing, since no network may read them."""

    def __init__(self, both: Behaviour, part: Part) -> None:
        self._both, self._whole, self.model, self.memory_size = both, part.whole, both.model, both.memory_size
        first = part.whole.side_N.index(part.side)
        self._agents = slice(first, first + part.whole.side_N.count(part.side))

    def _among_all(self, own_ENX: Array, width: int) -> Array:
        all_ENX = np.zeros((len(own_ENX), self._whole.n_agents, width), own_ENX.dtype)
        all_ENX[:, self._agents, : own_ENX.shape[2]] = own_ENX
        return all_ENX

    def _widened(self, step: Step, memory_ENM: Floats) -> tuple[Step, Floats]:
        mask_ENA = self._among_all(step.mask_ENA, self._whole.n_actions)
        mask_ENA[..., 0] |= ~mask_ENA.any(axis=2)  # as a dead unit's
        whole = replace(
            step,
            obs_ENO=self._among_all(step.obs_ENO, self._whole.obs_shape[0]),
            state_ES=np.zeros((len(mask_ENA), self._whole.state_size), np.float32),
            mask_ENA=mask_ENA,
            reward_EN=np.zeros(mask_ENA.shape[:2], np.float32),
        )
        return whole, self._among_all(memory_ENM, self.memory_size)

    def act(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float | None
    ) -> tuple[Array, Floats, Extras]:
        action_EN, memory_ENM, _ = self._both.act(*self._widened(step, memory_ENM), rng, exploration)
        return action_EN[:, self._agents], memory_ENM[:, self._agents], {}

    def having_taken(self, action_EN: Array, memory_ENM: Floats) -> Floats:
        return self._both.having_taken(action_EN, memory_ENM)

    def scores(self, obs_ENO: paddle.Tensor, step: Step, memory_ENM: Floats) -> paddle.Tensor:
        from parl_apps.runtime.backend import paddle  # not at start-up

        agents, whole = self._agents, self._whole
        margins = [0, 0, agents.start, whole.n_agents - agents.stop, 0, whole.obs_shape[0] - obs_ENO.shape[2]]
        all_ENO = paddle.nn.functional.pad(obs_ENO, margins)
        return self._both.scores(all_ENO, *self._widened(step, memory_ENM))[
            :, agents, : step.mask_ENA.shape[2]
        ]
