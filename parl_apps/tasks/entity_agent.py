"""An acting network for battles that treats units alike whatever their order, for QMIX and PPO.

The idea is HPN's (Hao et al., 2023): what is known of the units enters as a sum over them, and each attack's
value comes from its own target. `J` counts units, `F` their features, `K` the width of their codes.
"""

import numpy as np

from parl_apps.envs.contract import Array
from parl_apps.nets.dense import Linear
from parl_apps.nets.gru import GRU
from parl_apps.nets.units import UnitEncoder
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.inputs import Inputs

pad = paddle.nn.functional.pad


class EntityAgent(parl.Model):
    def __init__(
        self, inputs: Inputs, width: int, rng: np.random.Generator, *, recurrent: bool = True
    ) -> None:
        super().__init__()
        assert inputs.spec.entities is not None
        self._inputs, self._layout, self._n_allies = inputs, inputs.spec.entities, inputs.spec.n_agents - 1
        layout, self.hidden_size, self._recurrent = self._layout, width, recurrent
        self._first_ally = layout.first_enemy + layout.n_enemies * layout.enemy_size
        self._first_own = self._first_ally + self._n_allies * layout.ally_size
        self._n_targets = inputs.spec.n_actions - layout.first_target
        self._heals = bool(layout.healer_columns and self._n_allies)

        n_enemy = layout.enemy_size + inputs.last_action
        n_own = inputs.size - (self._first_own - layout.first_enemy) - self._n_targets * inputs.last_action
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
        layout, inputs = self._layout, self._inputs
        enemy_BJF = input_BI[:, layout.first_enemy : self._first_ally].reshape(
            [-1, layout.n_enemies, layout.enemy_size]
        )
        own = [input_BI[:, : layout.first_enemy], input_BI[:, self._first_own :]]
        if inputs.last_action:  # The last target is a feature of that enemy.
            first = inputs.n_obs + layout.first_target
            enemy_BJF = paddle.concat(
                [enemy_BJF, input_BI[:, first : first + layout.n_enemies].unsqueeze(2)], 2
            )
            own[1:] = [input_BI[:, self._first_own : first]]
            own += [input_BI[:, first + self._n_targets :]] if inputs.agent_id else []
        seen = [self.enemies(enemy_BJF) * layout.n_enemies**-0.5]
        if self.allies is not None:
            ally_BJF = input_BI[:, self._first_ally : self._first_own].reshape(
                [-1, self._n_allies, layout.ally_size]
            )
            seen.append(self.allies(ally_BJF) * self._n_allies**-0.5)
        features = self.fc1(paddle.concat([*own, *seen], axis=1))
        features = self.rnn(features, hidden_BH, first_row_T) if self._recurrent else self.rnn(features)

        move_BA, query_BK = self.moves(features), self.query(features) * self._query_scale
        target_BJ = self._widened(self.foes(enemy_BJF, query_BK), 0)
        if self.patients is not None:
            healer_B1 = paddle.add_n([input_BI[:, c : c + 1] for c in layout.healer_columns]).clip(0, 1)
            target_BJ += healer_B1 * (self._by_id(self.patients(ally_BJF, query_BK), input_BI) - target_BJ)
        return paddle.concat([move_BA[:, :-1], target_BJ + move_BA[:, -1:]], axis=1), features

    def _widened(self, x_BJ: paddle.Tensor, before: int) -> paddle.Tensor:
        after = self._n_targets - before - x_BJ.shape[1]
        return pad(x_BJ, [0, 0, before, after]) if before or after else x_BJ

    def _by_id(self, ally_BJ: paddle.Tensor, input_BI: paddle.Tensor) -> paddle.Tensor:
        """An agent's list of allies skips itself, and the actions that heal do not."""
        id_BN = input_BI[:, -self._n_allies - 1 :].detach()
        past_BJ = self._widened(id_BN.cumsum(axis=1), 0)
        return (1 - past_BJ) * self._widened(ally_BJ, 0) + past_BJ * self._widened(ally_BJ, 1)
