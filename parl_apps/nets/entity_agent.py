"""An acting network for battles that treats units alike whatever their order, for QMIX and PPO.

The idea is HPN's (Hao et al., 2023): what is known of the units enters as a sum over them, and each attack's
value comes from its own target. `J` counts units, `F` their features, `K` the width of their codes.
"""

import numpy as np

from parl_apps.envs.contract import Array
from parl_apps.nets.columns import Columns
from parl_apps.nets.dense import Linear
from parl_apps.nets.gru import GRU
from parl_apps.nets.inputs import Inputs
from parl_apps.nets.units import EntityColumns, UnitColumns, UnitEncoder, Units
from parl_apps.runtime.backend import paddle, parl


def _columns(inputs: Inputs) -> EntityColumns:
    """An enemy includes its last-action bit."""
    layout = inputs.spec.entities
    assert layout is not None
    targets = range(inputs.n_obs + layout.first_target, inputs.n_obs + inputs.n_last)
    enemies = UnitColumns(
        layout.first_enemy, layout.n_enemies, layout.enemy_size, targets[0] if targets else -1
    )
    allies = UnitColumns(
        enemies.first + enemies.count * enemies.size, inputs.spec.n_agents - 1, layout.ally_size
    )
    own = set(range(inputs.size)).difference(enemies.column_JF.flat, allies.column_JF.flat, targets)
    return EntityColumns(
        enemies, allies, sorted(own), layout.healer_columns, layout.first_target, inputs.spec.n_actions
    )


class _Healing:
    """The targets' values: a healer's are its allies', by their ids, and the others' are the enemies'."""

    def __init__(self, inputs: Inputs, n_targets: int) -> None:
        layout, n_agents = inputs.spec.entities, inputs.spec.n_agents
        assert layout is not None
        self._healer = Columns(*((0, [column] * n_targets) for column in layout.healer_columns))
        self._n_kinds = len(layout.healer_columns)
        self._ids = Columns((0, range(inputs.size - n_agents, inputs.size)))
        self._from_own_NJ = np.triu(np.ones((n_agents, n_targets), np.float32))
        self._from_own_NJ[:, n_agents:] = 0
        self._enemies = Columns((0, range(layout.n_enemies)), width=n_targets)
        self._before, self._after = (
            Columns((first, range(n_agents - 1)), width=n_targets) for first in (0, 1)
        )

    def __call__(
        self, input_BI: paddle.Tensor, enemy_BJ: paddle.Tensor, ally_BJ: paddle.Tensor
    ) -> paddle.Tensor:
        healer_BJ = self._healer(*[input_BI] * self._n_kinds).clip(0, 1)
        # An agent's list of allies skips itself, and the actions that heal do not.
        past_BJ = self._ids(input_BI).detach() @ paddle.to_tensor(self._from_own_NJ)
        enemy_BJ, before_BJ = self._enemies(enemy_BJ), self._before(ally_BJ)
        by_id_BJ = before_BJ + past_BJ * (self._after(ally_BJ) - before_BJ)
        return enemy_BJ + healer_BJ * (by_id_BJ - enemy_BJ)


class EntityAgent(parl.Model):
    def __init__(
        self, inputs: Inputs, width: int, rng: np.random.Generator, *, recurrent: bool = True
    ) -> None:
        super().__init__()
        assert inputs.spec.entities is not None
        layout, n_allies = inputs.spec.entities, inputs.spec.n_agents - 1
        self.hidden_size, self._recurrent = width, recurrent
        self.can_fuse = recurrent and n_allies > 0
        n_targets, heals = (
            inputs.spec.n_actions - layout.first_target,
            bool(layout.healer_columns and n_allies),
        )

        self.columns = columns = _columns(inputs)
        own = columns.own
        sums = [(len(own) + side * width, range(width)) for side in range(1 + bool(n_allies))]
        self._known = Columns((0, own), *sums)
        n_valued = n_targets if heals else layout.n_enemies
        self._actions = Columns((0, columns.moves), (layout.first_target, range(n_valued)))
        self._healing = _Healing(inputs, n_targets) if heals else None

        def encoder(units: UnitColumns, n_summed: int) -> UnitEncoder:
            return UnitEncoder(units.n_features, width, scale=n_summed**-0.5, rng=rng)

        self.enemies, self.foes = encoder(columns.enemies, layout.n_enemies), encoder(columns.enemies, width)
        self.allies = encoder(columns.allies, n_allies) if n_allies else None
        self.patients = encoder(columns.allies, width) if heals else None
        self.fc1 = Linear(self._known.width, width, relu=True, rng=rng)
        self.rnn = GRU(width, width, rng=rng) if recurrent else Linear(width, width, relu=True, rng=rng)
        self.moves = Linear(width, layout.first_target + 1, rng=rng)
        self.query = Linear(width, width, rng=rng)

    def forward(
        self, input_BI: paddle.Tensor, hidden_BH: paddle.Tensor, first_row_T: Array | None = None
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        enemies, allies = Units(input_BI, self.columns.enemies), Units(input_BI, self.columns.allies)
        seen = [self.enemies(enemies), *([] if self.allies is None else [self.allies(allies)])]
        features = self.fc1(self._known(input_BI, *seen))
        features = self.rnn(features, hidden_BH, first_row_T) if self._recurrent else self.rnn(features)

        query_BK = self.query(features)
        target_BJ = self.foes(enemies, query_BK)
        if self._healing and self.patients is not None:
            target_BJ = self._healing(input_BI, target_BJ, self.patients(allies, query_BK))
        return self._actions(self.moves(features), target_BJ), features
