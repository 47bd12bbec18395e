"""Who hears whom, and a stock network with messages."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Flags, Floats
from parl_apps.nets.messages import Messages
from parl_apps.nets.recurrent_agent import RecurrentAgent
from parl_apps.runtime.backend import paddle, parl
from parl_apps.runtime.compiled import cached


@cached()
def _hear_the_living(mask_RNA: Array, least_choices: int, teammates_NN: Flags, hears_RNN: Floats) -> None:
    for r in range(len(hears_RNN)):
        for speaker in range(len(teammates_NN)):
            n_choices = 0
            for action in range(mask_RNA.shape[2]):
                n_choices += mask_RNA[r, speaker, action] != 0
            for listener in range(len(teammates_NN)):
                hears_RNN[r, listener, speaker] = teammates_NN[listener, speaker] & (
                    n_choices >= least_choices
                )


@dataclass(frozen=True)
class Hearing:
    """An agent hears itself and its teammates, but none that is dead or absent: with no choice of action."""

    spec: EnvSpec
    reach: float | None
    """As a share of the listener's sight. It is judged from the listener's own observation."""

    @cached_property
    def _teammates_NN(self) -> Flags:
        side_N = np.array(self.spec.side_N or ("",) * self.spec.n_agents)
        return side_N[:, None] == side_N

    def __call__(self, obs_RNO: Floats, mask_RNA: Array) -> Floats:
        """`hears_BN`: for each agent of each team, a 1 for each member that it hears."""
        n, units = self.spec.n_agents, self.spec.entities
        mask_RNA = mask_RNA.reshape(len(mask_RNA), n, mask_RNA.shape[2])  # The kernel checks no index.
        hears_RNN = np.empty((len(mask_RNA), n, n), np.float32)
        _hear_the_living(mask_RNA, 1 + self.spec.discrete, self._teammates_NN, hears_RNN)
        if self.reach is not None:
            assert units is not None
            first = units.first_enemy + units.n_enemies * units.enemy_size
            # An ally's columns begin with whether it is in sight, and its distance over the sight.
            seen, distance = (obs_RNO[..., first + i :: units.ally_size][..., : n - 1] for i in (0, 1))
            is_near_RX = ((seen > 0.5) & (distance <= self.reach)).reshape(len(obs_RNO), -1)
            hears_RNN[:, ~np.eye(n, dtype=bool)] *= is_near_RX
        return hears_RNN.reshape(-1, n)


class Talking(parl.Model):
    """`network` has three stages: `halves(inputs)` gives the first one's features and the last one, and
    `recur(features, hidden, first_row_T)` is the one between, which calls its `rnn`.

    With messages after the GRU, it may be a `RecurrentAgent` instead."""

    def __init__(self, network: Any, width: int, settings: Any, rng: np.random.Generator) -> None:
        super().__init__()
        self.network, self.messages = network, Messages(width, settings.message_heads, rng=rng)
        self.hidden_size, self._where = network.hidden_size, settings.messages

    def forward(
        self, input_BI: paddle.Tensor, hidden_BH: Any, first_row_T: Array | None = None, hears_BN: Any = None
    ) -> tuple[paddle.Tensor, Any]:
        if isinstance(self.network, RecurrentAgent):
            return self.messages.after(self.network, input_BI, hidden_BH, first_row_T, hears_BN)
        x_BH, finish = self.network.halves(input_BI)
        if self._where == "before":
            x_BH = self.messages(x_BH, hears_BN)
        if self._where == "inside":
            hidden_BH = self.messages.inside(self.network.rnn, x_BH, hidden_BH, first_row_T, hears_BN)
        else:
            hidden_BH = self.network.recur(x_BH, hidden_BH, first_row_T)
        return finish(self.messages(hidden_BH, hears_BN) if self._where == "after" else hidden_BH), hidden_BH
