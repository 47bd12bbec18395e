"""An acting network for battles that treats units alike whatever their order, for QMIX and PPO.

The idea is HPN's (Hao et al., 2023): what is known of the units enters as a sum over them, and each attack's
value comes from its own target. `J` counts units, `F` their features, `K` the width of their codes.
"""

from functools import partial
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec
from parl_apps.errors import UserError
from parl_apps.nets import entity_kernels
from parl_apps.nets.autograd import call, is_bare, suits_kernels
from parl_apps.nets.dense import Linear, bare_parameters
from parl_apps.nets.entity_kernels import Layout, Side
from parl_apps.nets.gru import GRU
from parl_apps.nets.tensors import array_view
from parl_apps.nets.units import UnitEncoder
from parl_apps.runtime.backend import paddle, parl


def _layout(spec: EnvSpec) -> Layout:
    """An enemy includes its bit of the last action."""
    if (units := spec.entities) is None:
        raise UserError(f"the entity network needs a battle's list of units, which {spec.name} lacks")
    n_obs, n_inputs = spec.obs_shape[0], spec.input_size or spec.obs_shape[0]
    first_id = n_obs + spec.last_action_size
    heals = bool(units.healer_columns) and spec.n_agents > 1
    if heals and first_id == n_inputs:
        raise UserError(f"the entity network needs --obs-agent-id in {spec.name}, where healers aim by id")
    if heals and spec.n_agents > spec.n_actions - units.first_target:
        raise UserError(f"the entity network needs an action to heal each agent, which {spec.name} lacks")
    first_mark = n_obs + units.first_target if spec.last_action_size else -1
    enemies = Side(units.first_enemy, units.n_enemies, units.enemy_size, first_mark)
    allies = Side(enemies.stop, spec.n_agents - 1, units.ally_size, -1)
    own = (0, enemies.first), (allies.stop, max(n_obs, first_mark)), (first_id, n_inputs)
    healer = units.healer_columns if heals else ()
    return Layout(enemies, allies, own, healer, units.first_target, spec.n_actions)


def units_of(input_BI: paddle.Tensor, side: Side) -> paddle.Tensor:
    x_BJF = input_BI[:, side.first : side.stop].reshape([-1, side.n_units, side.size])
    if side.first_mark < 0:
        return x_BJF
    return paddle.concat([x_BJF, input_BI[:, side.first_mark : side.first_mark + side.n_units, None]], axis=2)


def _placed(x_BJ: paddle.Tensor, first: int, width: int) -> paddle.Tensor:
    return paddle.nn.functional.pad(x_BJ, [0, 0, first, width - first - x_BJ.shape[1]])


class UnitsAgent(parl.Model):
    """What the networks that are built from units share: the GRU, and the actions' values after it.

    On a CPU, the layers before the GRU run as one block, and so do those after it.
    """

    def __init__(self, spec: EnvSpec, width: int, recurrent: bool) -> None:
        super().__init__()
        self.layout, self.hidden_size, self._recurrent = _layout(spec), width, recurrent

    def forward(
        self, input_BI: paddle.Tensor, hidden_BH: paddle.Tensor, first_row_T: Array | None = None
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        features, finish = self.halves(input_BI)
        features = self.recur(features, hidden_BH, first_row_T)
        return finish(features), features

    def halves(self, input_BI: paddle.Tensor) -> tuple[paddle.Tensor, Any]:
        """What enters the GRU, and the function that makes the outputs from what leaves it."""
        before, after = self._blocks(input_BI) or (self._features, partial(self._values, input_BI))
        return before(input_BI), after

    def recur(self, x_BH: paddle.Tensor, hidden_BH: Any, first_row_T: Array | None) -> paddle.Tensor:
        return self.rnn(x_BH, hidden_BH, first_row_T) if self._recurrent else self.rnn(x_BH)

    def _values(self, input_BI: paddle.Tensor, features: paddle.Tensor) -> paddle.Tensor:
        layout, query_BK, move_BM = self.layout, self.query(features), self.moves(features)
        n_targets = layout.n_actions - layout.first_target
        target_BJ = _placed(self.foes(units_of(input_BI, layout.enemies), query_BK), 0, n_targets)
        if layout.healer:
            healing_B1 = paddle.add_n([input_BI[:, column : column + 1] for column in layout.healer]).clip(
                0, 1
            )
            ally_BJ = self.patients(units_of(input_BI, layout.allies), query_BK)
            target_BJ += healing_B1 * (self._by_id(input_BI, ally_BJ, n_targets) - target_BJ)
        # All targets share the last of the moves' values.
        return paddle.concat([move_BM[:, :-1], move_BM[:, -1:] + target_BJ], axis=1)

    def _by_id(self, input_BI: paddle.Tensor, ally_BJ: paddle.Tensor, n_targets: int) -> paddle.Tensor:
        """An agent's list of allies skips itself, and the actions that heal do not."""
        n_agents = self.layout.allies.n_units + 1
        past_BJ = _placed(input_BI[:, -n_agents:].detach().cumsum(axis=1), 0, n_targets)
        before_BJ, after_BJ = _placed(ally_BJ, 0, n_targets), _placed(ally_BJ, 1, n_targets)
        return before_BJ + past_BJ * (after_BJ - before_BJ)


class EntityAgent(UnitsAgent):
    def __init__(
        self, spec: EnvSpec, width: int, rng: np.random.Generator | None = None, *, recurrent: bool = True
    ) -> None:
        super().__init__(spec, width, recurrent)
        layout = self.layout
        enemies, allies = layout.enemies, layout.allies

        def encoder(side: Side, n_summed: int) -> UnitEncoder:
            return UnitEncoder(side.n_features, width, scale=n_summed**-0.5, rng=rng)

        self.enemies, self.foes = encoder(enemies, enemies.n_units), encoder(enemies, width)
        self.allies = encoder(allies, allies.n_units) if allies.n_units else None
        self.patients = encoder(allies, width) if layout.healer else None
        self.fc1 = Linear(layout.n_own + width * (2 if allies.n_units else 1), width, relu=True, rng=rng)
        self.rnn = GRU(width, width, rng=rng) if recurrent else Linear(width, width, relu=True, rng=rng)
        self.moves = Linear(width, layout.first_target + 1, rng=rng)
        self.query = Linear(width, width, rng=rng)

    def _features(self, input_BI: paddle.Tensor) -> paddle.Tensor:
        layout = self.layout
        known = [input_BI[:, first:stop] for first, stop in layout.own if first < stop]
        known.append(self.enemies(units_of(input_BI, layout.enemies)))
        if self.allies is not None:
            known.append(self.allies(units_of(input_BI, layout.allies)))
        return self.fc1(paddle.concat(known, axis=1))

    def _blocks(self, input_BI: paddle.Tensor) -> Any:
        """The kernels' `_features` and `_values`, or None where they cannot serve: they need allies, check no
        index, and have no gradient by the input."""
        layout, patients = self.layout, self.patients or self.allies  # With no healer, no row uses them.
        encoders: list[Any] = [self.enemies, self.allies, self.foes, patients]
        if not (suits_kernels(input_BI) and all(is_bare(encoder, UnitEncoder) for encoder in encoders)):
            return None
        layers = [encoder.layer for encoder in encoders]
        early = bare_parameters([*layers[:2], self.fc1], 3)
        late = bare_parameters([*layers[2:], self.query, self.moves], 2)
        if not (early and late and suits_kernels(early[0]) and input_BI.stop_gradient):
            return None
        if input_BI.shape[1:] != [layout.own[-1][1]] or [p.shape for p in (*early[::2], *late[::2])] != (
            layout.weight_shapes(early[0].shape[1])
        ):
            return None
        pieces, scales = pieces_of(input_BI, layout), [encoder.scale for encoder in encoders]
        return (
            lambda _: call(partial(entity_kernels.features, layout, pieces, scales[:2]), *early, kept=[0])[0],
            lambda x: call(partial(entity_kernels.values, layout, pieces, scales[2:]), x, *late)[0],
        )


def pieces_of(input_BI: paddle.Tensor, layout: Layout) -> entity_kernels.Pieces:
    """Kept on the tensor, since a target network reads the same one next."""
    key = layout, input_BI.inplace_version
    if getattr(input_BI, "_units_seen", (None,))[0] != key:
        input_BI._units_seen = key, entity_kernels.read(array_view(input_BI), layout)
    return input_BI._units_seen[1]
