"""PARL's stock `QMIX.learn`, fed as its example feeds it: 16 episodes, padded to the game's limit."""

import importlib

import paddle
from paddle import Tensor, nn

from benchmarks.peers.qmix_learner_peer import HIDDEN, HYPER, MIXER, Episodes, print_rate, read_batches
from parl_apps.runtime.parl_import import import_parl

parl = import_parl()
core = importlib.import_module("parl.core.paddle")
parl.Model, parl.Algorithm, parl.Agent = core.Model, core.Algorithm, core.Agent


class Agent(parl.Model):
    def __init__(self, n_inputs: int, n_actions: int) -> None:
        super().__init__()
        self.before, self.after = nn.Linear(n_inputs, HIDDEN), nn.Linear(HIDDEN, n_actions)
        self.cell = nn.GRUCell(HIDDEN, HIDDEN)

    def init_hidden(self) -> Tensor:
        return paddle.zeros([1, HIDDEN])

    def forward(self, inputs: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        _, hidden = self.cell(nn.functional.relu(self.before(inputs)), hidden.reshape([-1, HIDDEN]))
        return self.after(hidden), hidden


class Mixer(parl.Model):
    def __init__(self, n_agents: int, n_state: int) -> None:
        super().__init__()
        self.n_agents, self.b1 = n_agents, nn.Linear(n_state, MIXER)
        self.w1, self.w2, self.b2 = (
            nn.Sequential(nn.Linear(n_state, width), nn.ReLU(), nn.Linear(width, n_out))
            for width, n_out in ((HYPER, n_agents * MIXER), (HYPER, MIXER), (MIXER, 1))
        )

    def forward(self, q: Tensor, state: Tensor) -> Tensor:
        flat = state.reshape([-1, state.shape[-1]])
        w1 = self.w1(flat).abs().reshape([-1, self.n_agents, MIXER])
        hidden = nn.functional.elu(q.reshape([-1, 1, self.n_agents]).bmm(w1) + self.b1(flat).unsqueeze(1))
        total = hidden.bmm(self.w2(flat).abs().unsqueeze(2)) + self.b2(flat).unsqueeze(1)
        return total.reshape([len(q), -1, 1])


def main() -> None:
    batches = read_batches(16)
    *_, n_agents, n_actions = batches[0]["mask"].shape
    agent, mixer = (
        Agent(batches[0]["inputs"].shape[-1], n_actions),
        Mixer(n_agents, batches[0]["state"].shape[-1]),
    )
    algorithm = importlib.import_module("parl.algorithms").QMIX(agent, mixer, clip_grad_norm=10)

    def learn(batch: Episodes) -> None:
        reward, last, padding = (x[..., None] for x in (batch["reward"], batch["last"], 1 - batch["real"]))
        arrays = (batch["state"], batch["action"], reward, last, batch["inputs"], batch["mask"], padding)
        algorithm.learn(*(paddle.to_tensor(array[:, :-1]) for array in arrays))

    print_rate(learn, batches)


if __name__ == "__main__":
    main()
