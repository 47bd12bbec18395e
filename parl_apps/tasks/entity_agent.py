"""An acting network for battles that treats units alike whatever their order, for QMIX and PPO.

The idea is HPN's (Hao et al., 2023): what is known of the units enters as a sum over them, and each attack's
value comes from its own target. `J` counts units, `F` their features, `K` the width of their codes.
"""

import numpy as np

from parl_apps.envs.contract import Array
from parl_apps.nets.columns import Columns
from parl_apps.nets.dense import Linear
from parl_apps.nets.gru import GRU
from parl_apps.nets.units import UnitEncoder
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.inputs import Inputs

pad = paddle.nn.functional.pad


def _columns(inputs: Inputs) -> tuple[Array, Array, list[int]]:
    """Where the input holds each enemy, each ally, and the rest. An enemy includes its last-action bit."""
    layout, spec = inputs.spec.entities, inputs.spec
    assert layout is not None
    enemy_JF = layout.first_enemy + np.arange(layout.n_enemies * layout.enemy_size).reshape(
        -1, layout.enemy_size
    )
    ally_JF = (
        enemy_JF.max() + 1 + np.arange((spec.n_agents - 1) * layout.ally_size).reshape(-1, layout.ally_size)
    )
    targets = np.arange(inputs.n_obs + layout.first_target, inputs.n_obs + inputs.n_last)
    own = sorted(set(range(inputs.size)).difference(enemy_JF.flat, ally_JF.flat, targets))
    return (
        np.column_stack([enemy_JF, targets[: layout.n_enemies]]) if inputs.last_action else enemy_JF,
        ally_JF,
        own,
    )


class EntityAgent(parl.Model):
    def __init__(
        self, inputs: Inputs, width: int, rng: np.random.Generator, *, recurrent: bool = True
    ) -> None:
        super().__init__()
        assert inputs.spec.entities is not None
        self._layout, self._n_allies = inputs.spec.entities, inputs.spec.n_agents - 1
        layout, self.hidden_size, self._recurrent = self._layout, width, recurrent
        self._n_targets = inputs.spec.n_actions - layout.first_target
        self._heals = bool(layout.healer_columns and self._n_allies)

        enemy_JF, ally_JF, own = _columns(inputs)
        n_enemy, n_own = enemy_JF.shape[1], len(own)
        self._enemy_shape, self._ally_shape = [-1, *enemy_JF.shape], [-1, *ally_JF.shape]
        self._of_enemies = Columns((0, enemy_JF.ravel().tolist()))
        self._of_allies = Columns((0, ally_JF.ravel().tolist())) if self._n_allies else None
        sums = [(n_own + side * width, range(width)) for side in range(1 + bool(self._n_allies))]
        self._known = Columns((0, own), *sums)
        # The moves' last output is added to every target's value.
        moves = [*range(layout.first_target), *[layout.first_target] * self._n_targets]
        n_valued = self._n_targets if self._heals else layout.n_enemies
        self._actions = Columns((0, moves), (layout.first_target, range(n_valued)))

        self.enemies, self.foes = (UnitEncoder(n_enemy, width, rng=rng) for _ in range(2))
        self.allies = UnitEncoder(layout.ally_size, width, rng=rng) if self._n_allies else None
        self.patients = UnitEncoder(layout.ally_size, width, rng=rng) if self._heals else None
        self.fc1 = Linear(n_own + width * (1 + bool(self._n_allies)), width, relu=True, rng=rng)
        self.rnn = GRU(width, width, rng=rng) if recurrent else Linear(width, width, relu=True, rng=rng)
        self.moves = Linear(width, layout.first_target + 1, rng=rng)
        self.query = Linear(width, width, rng=rng)
        self._query_scale = width**-0.5

    def forward(
        self, input_BI: paddle.Tensor, hidden_BH: paddle.Tensor, first_row_T: Array | None = None
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        layout, enemy_BJF = self._layout, self._of_enemies(input_BI).reshape(self._enemy_shape)
        seen = [self.enemies(enemy_BJF) * layout.n_enemies**-0.5]
        if self.allies is not None and self._of_allies is not None:
            ally_BJF = self._of_allies(input_BI).reshape(self._ally_shape)
            seen.append(self.allies(ally_BJF) * self._n_allies**-0.5)
        features = self.fc1(self._known(input_BI, *seen))
        features = self.rnn(features, hidden_BH, first_row_T) if self._recurrent else self.rnn(features)

        move_BA, query_BK = self.moves(features), self.query(features) * self._query_scale
        target_BJ = self.foes(enemy_BJF, query_BK)
        if self.patients is not None:
            target_BJ = self._widened(target_BJ, 0)
            healer_B1 = paddle.add_n([input_BI[:, c : c + 1] for c in layout.healer_columns]).clip(0, 1)
            target_BJ += healer_B1 * (self._by_id(self.patients(ally_BJF, query_BK), input_BI) - target_BJ)
        return self._actions(move_BA, target_BJ), features

    def _widened(self, x_BJ: paddle.Tensor, before: int) -> paddle.Tensor:
        after = self._n_targets - before - x_BJ.shape[1]
        return pad(x_BJ, [0, 0, before, after]) if before or after else x_BJ

    def _by_id(self, ally_BJ: paddle.Tensor, input_BI: paddle.Tensor) -> paddle.Tensor:
        """An agent's list of allies skips itself, and the actions that heal do not."""
        id_BN = input_BI[:, -self._n_allies - 1 :].detach()
        past_BJ = self._widened(id_BN.cumsum(axis=1), 0)
        return (1 - past_BJ) * self._widened(ally_BJ, 0) + past_BJ * self._widened(ally_BJ, 1)
