"""An agent network for qmix or ppo. In this folder: parl-apps qmix --model own_network:DeeperAgent"""

from typing import Any

from parl_apps import api
from parl_apps.api import nets, paddle, parl


class DeeperAgent(parl.Model):
    hidden_size = 64

    def __init__(self, spec: api.EnvSpec) -> None:
        super().__init__()
        self.encode = nets.MLP([spec.input_size, 64, 64], relu=True)
        self.gru = nets.GRU(64, self.hidden_size)
        self.values = nets.Linear(self.hidden_size, spec.n_actions)

    def forward(self, inputs: paddle.Tensor, hidden: paddle.Tensor, first_row_T: Any = None) -> tuple:
        hidden = self.gru(self.encode(inputs), hidden, first_row_T)
        return self.values(hidden), hidden
