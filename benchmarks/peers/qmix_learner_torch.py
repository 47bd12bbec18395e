"""A plain PyTorch learner in PyMARL's manner: 32 episodes cut to their longest, one GRU step at a time."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from benchmarks.peers.qmix_learner_peer import HIDDEN, HYPER, MIXER, Episodes, print_rate, read_batches


class Team(nn.Module):
    def __init__(self, n_agents: int, n_inputs: int, n_actions: int, n_state: int) -> None:
        super().__init__()
        self.cell, self.b1 = nn.GRUCell(HIDDEN, HIDDEN), nn.Linear(n_state, MIXER)
        self.before, self.after = nn.Linear(n_inputs, HIDDEN), nn.Linear(HIDDEN, n_actions)
        self.w1, self.w2, self.b2 = (
            nn.Sequential(nn.Linear(n_state, width), nn.ReLU(), nn.Linear(width, n_out))
            for width, n_out in ((HYPER, n_agents * MIXER), (HYPER, MIXER), (MIXER, 1))
        )

    def unroll(self, input_BTNI: Tensor) -> Tensor:
        hidden, values = None, []
        for input_BNI in input_BTNI.unbind(1):
            hidden = self.cell(self.before(input_BNI.flatten(0, 1)).relu(), hidden)
            values.append(self.after(hidden).view(*input_BNI.shape[:2], -1))
        return torch.stack(values, 1)

    def mix(self, q_BTNA: Tensor, action_BTN: Tensor, state_BTS: Tensor) -> Tensor:
        chosen_BT1N = q_BTNA.gather(3, action_BTN[..., None]).mT
        w1_BTNK = self.w1(state_BTS).abs().unflatten(2, (-1, MIXER))
        hidden_BTK = nn.functional.elu((chosen_BT1N @ w1_BTNK).squeeze(2) + self.b1(state_BTS))
        return (hidden_BTK * self.w2(state_BTS).abs()).sum(2) + self.b2(state_BTS).squeeze(2)


def main() -> None:
    batches = read_batches(32)
    *_, n_agents, n_actions = batches[0]["mask"].shape
    online = Team(n_agents, batches[0]["inputs"].shape[-1], n_actions, batches[0]["state"].shape[-1])
    target = deepcopy(online).requires_grad_(False)
    optimizer = torch.optim.RMSprop(online.parameters(), lr=5e-4, eps=1e-5)

    def learn(batch: Episodes) -> None:
        keys = ("inputs", "state", "mask", "action", "reward", "real", "last")
        cut = [torch.from_numpy(batch[key][:, : batch["length"].max() + 1]) for key in keys]
        inputs, state, mask = cut[:3]
        action, reward, real, last = (x[:, :-1] for x in cut[3:])
        q = online.unroll(inputs)
        greedy = q.detach().masked_fill(mask == 0, -1e9).argmax(3)
        following = target.mix(target.unroll(inputs)[:, 1:], greedy[:, 1:], state[:, 1:])
        error = online.mix(q[:, :-1], action, state[:, :-1]) - (reward + 0.99 * (1 - last) * following)
        optimizer.zero_grad()
        ((error * real).square().sum() / real.sum()).backward()
        nn.utils.clip_grad_norm_(online.parameters(), 10)
        optimizer.step()

    print_rate(learn, batches)


if __name__ == "__main__":
    main()
