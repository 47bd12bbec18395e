"""A mixer and a critic whose weights fit every battle. Both read the state as a list of `U` units."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats
from parl_apps.nets.dense import MLP, Linear
from parl_apps.nets.elementwise import ONE, ZERO, kernel
from parl_apps.nets.tensors import as_array, as_tensor
from parl_apps.nets.unit_columns import MAX_UNIT_TYPES, check_knows, columns, named_entities, shown_by
from parl_apps.nets.units import UnitEncoder
from parl_apps.nets.workspace import zeros
from parl_apps.runtime.backend import paddle, parl

_FEATURES = ("health", "x", "y", "cooldown", "shield", "alive", "dx", "dy", "distance", "crowding")
"""The offset is to the nearest foe, and the last tells how many of the unit's side live."""
_X, _Y, _ALIVE, _DX, _DY, _DISTANCE, _CROWDING = 1, 2, 5, 6, 7, 8, 9
_N_FEATURES = len(_FEATURES) + MAX_UNIT_TYPES
_PER_SIGHT = np.float32(3)  # The state's coordinates span the map, which is three sights wide.


@kernel
def _list(state_RS: Floats, first: int, feature_F: Array, constant: Array, out_RUF: Floats) -> None:
    for r in range(len(out_RUF)):
        units_UF, n_living = out_RUF[r], 0
        for u in range(len(units_UF)):
            at = first + u * len(feature_F)
            if state_RS[r, at] > 0:
                for f in range(len(feature_F)):
                    units_UF[u, feature_F[f]] = state_RS[r, at + f]
                for feature in constant:
                    units_UF[u, feature] = ONE
                n_living += 1
        for u in range(len(units_UF)):
            units_UF[u, _CROWDING] = units_UF[u, _ALIVE] * math.sqrt(n_living) / 2


@kernel
def _face(own_RUF: Floats, foe_RUF: Floats) -> None:
    for r in range(len(own_RUF)):
        for u in range(own_RUF.shape[1]):
            unit, least = own_RUF[r, u], np.float32(np.inf)
            for j in range(foe_RUF.shape[1] if unit[_ALIVE] else 0):
                dx, dy = foe_RUF[r, j, _X] - unit[_X], foe_RUF[r, j, _Y] - unit[_Y]
                if foe_RUF[r, j, _ALIVE] > ZERO and dx * dx + dy * dy < least:
                    least, unit[_DX], unit[_DY] = dx * dx + dy * dy, _PER_SIGHT * dx, _PER_SIGHT * dy
            unit[_DISTANCE] = math.sqrt(unit[_DX] ** 2 + unit[_DY] ** 2)


class Armies(paddle.nn.Layer):
    """What the state says of both armies, as the mean of each one's codes. The dead are rows of zeros."""

    def __init__(
        self, spec: EnvSpec, unit_types: Sequence[str], width: int, rng: np.random.Generator | None
    ) -> None:
        super().__init__()
        check_knows("the network", unit_types, spec)
        units, shown = named_entities(spec), shown_by(spec)
        ally = ("health", "cooldown", "x", "y", *["shield"] * shown.ally_shields, None)
        enemy = ("health", "x", "y", *["shield"] * shown.enemy_shields, None)
        self._sides = (
            (spec.n_agents, columns(_FEATURES, ally, units.ally_types, unit_types)),
            (units.n_enemies, columns(_FEATURES, enemy, units.enemy_types, unit_types)),
        )
        self.allies = UnitEncoder(_N_FEATURES, width, scale=2 / spec.n_agents, rng=rng)
        self.enemies = UnitEncoder(_N_FEATURES, width, scale=2 / units.n_enemies, rng=rng)

    def forward(self, state_RS: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        """`[R, 2 * width]`, and each agent's features. No gradient reaches the state."""
        state_RS, first, listed = np.ascontiguousarray(as_array(state_RS)), 0, []
        if state_RS.shape[1] < sum(count * len(side.feature_F) for count, side in self._sides):
            raise ValueError(f"a state of shape {state_RS.shape} is not this battle's")
        for count, side in self._sides:
            listed.append(zeros(len(state_RS), count, _N_FEATURES))
            _list(state_RS, first, np.array(side.feature_F), np.array([_ALIVE, *side.constant]), listed[-1])
            first += count * len(side.feature_F)
        _face(*listed)
        _face(*listed[::-1])
        ally_RNF, enemy_RJF = map(as_tensor, listed)
        return paddle.concat([self.allies(ally_RNF), self.enemies(enemy_RJF)], axis=1), ally_RNF


class AnyMapMixer(parl.Model):
    """QMIX's mixer, in which an agent's weights come from its own unit and from both armies as wholes.

    It mixes means, so an agent's values keep their scale in a team of any size.
    """

    def __init__(
        self,
        spec: EnvSpec,
        unit_types: Sequence[str],
        width: int = 32,
        hyper_width: int = 64,
        rng: np.random.Generator | None = None,
    ) -> None:
        super().__init__()
        self.armies = Armies(spec, unit_types, hyper_width, rng)
        self.by_unit = Linear(_N_FEATURES, width, rng=rng)
        self.hyper = MLP((2 * hyper_width, hyper_width, 3 * width + 1), rng=rng)
        self._sections = [width] * 3 + [1]

    def forward(self, q_RN: paddle.Tensor, state_RS: paddle.Tensor) -> paddle.Tensor:
        armies_RK, ally_RNF = self.armies(state_RS)
        gain_RK, b1_RK, w2_RK, b2_R1 = self.hyper(armies_RK).split(self._sections, axis=1)
        mean_RK = paddle.bmm(q_RN.unsqueeze(1) / q_RN.shape[1], self.by_unit(ally_RNF).abs()).squeeze(1)
        hidden_RK = paddle.nn.functional.elu((1 + gain_RK).abs() * mean_RK + b1_RK)
        return (hidden_RK * w2_RK.abs()).sum(1, keepdim=True) + b2_R1


class AnyMapCritic(parl.Model):
    """The team's value, once for each agent."""

    hidden_size = 0

    def __init__(
        self, spec: EnvSpec, unit_types: Sequence[str], width: int, rng: np.random.Generator | None = None
    ) -> None:
        super().__init__()
        self.armies, self._n_agents = Armies(spec, unit_types, width, rng), spec.n_agents
        self.value = MLP((2 * width, width, width, 1), rng=rng)

    def forward(
        self, state_RS: paddle.Tensor, hidden: Any = None, first_row_T: Array | None = None
    ) -> tuple[paddle.Tensor, Any]:
        return self.value(self.armies(state_RS)[0]).tile([1, self._n_agents]), hidden
