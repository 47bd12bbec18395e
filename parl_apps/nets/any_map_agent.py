"""An acting network whose weights fit every battle, whatever its numbers of units.

An agent's own state asks what to attend to among the enemies and the allies in sight, and each attack's value
comes from its own target. It reads neither its id, which serves only to line up a healer's patients with its
actions, nor how many units the map has. `O` counts an agent's own features.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from parl_apps.envs.contract import EnvSpec, Floats
from parl_apps.nets import entity_kernels
from parl_apps.nets.autograd import call, is_bare, suits_kernels
from parl_apps.nets.dense import Linear, bare_parameters
from parl_apps.nets.elementwise import add_rows, relu, relu_backward
from parl_apps.nets.entity_agent import UnitsAgent, pieces_of, units_of
from parl_apps.nets.gru import GRU
from parl_apps.nets.matmul import matmul
from parl_apps.nets.named_linear import NamedLinear, with_named_layers
from parl_apps.nets.threads import side_by_side, summed
from parl_apps.nets.unit_attention import Attending, UnitAttention, presence
from parl_apps.nets.unit_columns import OWN, SEEN, Columns, observed_columns
from parl_apps.nets.units import UnitEncoder
from parl_apps.nets.workspace import copied, empty, zeros
from parl_apps.runtime.backend import paddle


def _crowding(count_B: Any) -> Any:
    """Attention hides how many units there are. This tells it, and grows slowly past the sizes trained on."""
    return (1 + count_B) ** 0.5 / 2


class AnyMapAgent(UnitsAgent):
    def __init__(
        self,
        spec: EnvSpec,
        unit_types: Sequence[str],
        width: int,
        rng: np.random.Generator | None = None,
        *,
        recurrent: bool = True,
    ) -> None:
        """`unit_types` are all that the team knows, in the same order on every map."""
        enemy, ally, own = observed_columns(spec, unit_types)
        super().__init__(spec, width, recurrent)

        def reading(columns: Columns, encoder: Any) -> Any:
            encoder.layer = NamedLinear(SEEN, columns, width, relu=True, rng=rng)
            return encoder

        self.enemies, self.allies = (reading(each, UnitAttention(1, width)) for each in (enemy, ally))
        self.foes, self.patients = (
            reading(each, UnitEncoder(1, width, scale=width**-0.5)) for each in (enemy, ally)
        )
        self.own = NamedLinear(OWN, own, 3 * width, rng=rng)
        self.fc1 = Linear(2 * width, width, rng=rng)
        self.rnn = GRU(width, width, rng=rng) if recurrent else Linear(width, width, relu=True, rng=rng)
        self.moves = Linear(width, self.layout.first_target + 1, rng=rng)
        self.query = Linear(width, width, rng=rng)

    def _features(self, input_BI: paddle.Tensor) -> paddle.Tensor:
        layout, enemy_BJF = self.layout, units_of(input_BI, self.layout.enemies)
        # A lone agent has one ally, who is absent.
        nobody_BJF = 0 * input_BI[:, None, :1].tile([1, 1, layout.allies.size])
        ally_BJF = units_of(input_BI, layout.allies) if layout.allies.n_units else nobody_BJF
        own = [input_BI[:, first:stop] for first, stop in layout.own[:-1]]
        own += [_crowding(presence(x_BJF).sum(axis=1, keepdim=True)) for x_BJF in (enemy_BJF, ally_BJF)]
        of_enemies_BK, of_allies_BK, own_BK = self.own(paddle.concat(own, axis=1)).split(3, axis=1)
        seen = [self.enemies(enemy_BJF, of_enemies_BK), self.allies(ally_BJF, of_allies_BK)]
        return paddle.nn.functional.relu(own_BK + self.fc1(paddle.concat(seen, axis=1)))

    def _blocks(self, input_BI: paddle.Tensor) -> Any:
        """The kernels' `_features` and `_values`, or None where they cannot serve: they need allies, check no
        index, and have no gradient by the input."""
        layout, encoders = self.layout, [self.enemies, self.allies, self.foes, self.patients]
        if not all(map(is_bare, encoders, [UnitAttention] * 2 + [UnitEncoder] * 2)):
            return None
        named = [encoder.layer for encoder in encoders] + [self.own]
        dense = bare_parameters([self.fc1, self.query, self.moves], 0)
        if not (dense and all(is_bare(layer, NamedLinear) for layer in named)):
            return None
        fits = layout.allies.n_units and input_BI.shape[1:] == [layout.own[-1][1]]
        if not (fits and input_BI.stop_gradient and suits_kernels(input_BI, dense[0])):
            return None
        pieces, scales = pieces_of(input_BI, layout), [self.foes.scale, self.patients.scale]
        early, late = [*named[:2], named[4]], named[2:4]
        before = with_named_layers(partial(_features, pieces), [layer.columns for layer in early])
        values = partial(entity_kernels.values, layout, pieces, scales)
        after = with_named_layers(values, [layer.columns for layer in late], first=1)
        early, late = ([p for layer in each for p in layer._parameters.values()] for each in (early, late))
        return (
            lambda _: call(before, *early, *dense[:2], kept=[0])[0],
            lambda x: call(after, x, *late, *dense[2:])[0],
        )


def _features(pieces: entity_kernels.Pieces, arrays: list[Floats], _: bool) -> Any:
    """The kernel of `AnyMapAgent._features`."""
    *encoders, own_O3K, own_bias_3K, fc1_2KK, fc1_bias_K = arrays
    n_own, width = len(own_O3K), len(fc1_bias_K)
    parts = [slice(i * width, (i + 1) * width) for i in range(3)]
    x_BK, bias_1K = empty(pieces[-1][0].stop, width), (own_bias_3K[parts[2]] + fc1_bias_K)[None]

    def forward(piece: Any) -> Any:
        (rows, seen), x = piece, x_BK[piece[0]]
        sides, own_BO = (Attending(seen.enemies), Attending(seen.allies)), empty(len(x), n_own)
        own_BO[:, :-2] = seen.own_BO[:, : n_own - 2]
        own_BO[:, -2], own_BO[:, -1] = (_crowding(side.count_B) for side in sides)
        query_2BK, seen_2BK = empty(2, *x.shape), empty(2, *x.shape)
        matmul(own_BO, own_O3K[:, parts[2]], bias_1K, x)
        for i, side in enumerate(sides):
            matmul(own_BO, own_O3K[:, parts[i]], own_bias_3K[None, parts[i]], query_2BK[i])
            side.forward((encoders[2 * i], encoders[2 * i + 1][None]), query_2BK[i], seen_2BK[i])
            matmul(seen_2BK[i], fc1_2KK[parts[i]], x, x)
        relu(x)
        return rows, sides, own_BO, seen_2BK

    kept = side_by_side(forward, pieces)

    def backward(by_outputs: list[Floats], _: list[bool]) -> list[Floats]:
        fc1_K2K, zero_1K = copied(fc1_2KK.T), zeros(1, width)

        def through(piece: Any) -> list[Floats]:
            rows, sides, own_BO, seen_2BK = piece
            by_own_3BK, by_seen_BK = empty(3, len(own_BO), width), empty(len(own_BO), width)
            by_own_O3K, by_bias_3K, by_fc1_2KK = (
                empty(n_own, 3 * width),
                zeros(3, width),
                empty(2 * width, width),
            )
            relu_backward(x_BK[rows], by_outputs[0][rows], by_own_3BK[2])
            by_encoders: list[Floats] = []
            for i, side in enumerate(sides):
                matmul(seen_2BK[i].T, by_own_3BK[2], zero_1K, by_fc1_2KK[parts[i]])
                matmul(by_own_3BK[2], fc1_K2K[:, parts[i]], zero_1K, by_seen_BK)
                by_encoders += side.backward(by_seen_BK, by_own_3BK[i])
            for i, part in enumerate(parts):
                matmul(own_BO.T, by_own_3BK[i], zero_1K, by_own_O3K[:, part])
                add_rows(by_own_3BK[i], by_bias_3K[i : i + 1])
            return [*by_encoders, by_own_O3K, by_bias_3K.ravel(), by_fc1_2KK, by_bias_3K[2].copy()]

        return list(summed(side_by_side(through, kept)))

    return [x_BK], backward
