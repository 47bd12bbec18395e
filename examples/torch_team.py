"""Train a team in plain PyTorch on `VectorEnv`, by PPO with one actor and a critic of the state.

python examples/torch_team.py [--map 3m] [--steps 400000] [--seed 0] [--opponent NAME ...]

Axis letters end the tensors' names: T time, E battles, B a minibatch, N agents, O observation, A actions.
"""

import argparse

import numpy as np
import torch
from torch import Tensor, nn

from parl_apps.api import VectorEnv

N_BATTLES, ROUND_STEPS, EPOCHS, MINIBATCHES = 128, 16, 4, 4
GAMMA, GAE_LAMBDA, CLIP, ENTROPY_WEIGHT, LEARNING_RATE = 0.99, 0.8, 0.2, 0.01, 3e-3


def network(n_inputs: int, n_outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(n_inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, n_outputs)
    )


class Team(nn.Module):
    def __init__(self, envs: VectorEnv) -> None:
        super().__init__()
        self.actor = network(envs.single_observation_space.shape[1], envs.single_action_space.nvec[0])
        self.critic = network(envs.single_state_space.shape[0], 1)

    def log_probs(self, obs_BNO: Tensor, mask_BNA: Tensor) -> Tensor:
        return self.actor(obs_BNO).masked_fill(~mask_BNA, -1e9).log_softmax(-1)

    def value(self, state_BS: Tensor) -> Tensor:
        return 10 * self.critic(state_BS).squeeze(-1)  # A win's return is 20.


def seen(obs: np.ndarray, info: dict) -> dict[str, Tensor]:
    """No copy is needed, since `VectorEnv` never changes an array that it has returned."""
    arrays = {"obs": obs, "mask": info["action_mask"], "state": info["state"]}
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


@torch.no_grad()
def play_round(envs: VectorEnv, team: Team, now: dict, over_E: Tensor) -> tuple[dict, dict, Tensor, list]:
    """A round's steps with their advantages, where the battles then stand, and each ended battle's win."""
    rows, wins = [], []
    for _ in range(ROUND_STEPS):
        log_prob_ENA = team.log_probs(now["obs"], now["mask"])
        action_EN1 = torch.distributions.Categorical(logits=log_prob_ENA).sample().unsqueeze(-1)
        obs, reward_E, terminated_E, truncated_E, info = envs.step(action_EN1.squeeze(-1).numpy())
        # The step after an ending only begins a new battle, so there is nothing to learn from it.
        row = {"action": action_EN1, "log_prob": log_prob_ENA.gather(-1, action_EN1), "counts": ~over_E}
        row |= {"reward": torch.from_numpy(reward_E), "terminated": torch.from_numpy(terminated_E)}
        rows.append(now | row)
        now, over_E = seen(obs, info), torch.from_numpy(terminated_E | truncated_E)
        wins += info["win_rate"][info["_win_rate"]].tolist()

    steps = {name: torch.stack([row[name] for row in rows]) for name in rows[0]}
    value_TE = team.value(torch.cat([steps["state"], now["state"][None]]))
    advantage_TE = torch.zeros_like(value_TE)
    for t in reversed(range(ROUND_STEPS)):
        # At a time limit, the next row holds the true last state, and its advantage is 0.
        future_E = (value_TE[t + 1] + GAE_LAMBDA * advantage_TE[t + 1]) * ~steps["terminated"][t]
        advantage_TE[t] = (steps["reward"][t] + GAMMA * future_E - value_TE[t]) * steps["counts"][t]
    steps |= {"advantage": advantage_TE[:-1], "return": (advantage_TE + value_TE)[:-1]}
    return {name: tensor[steps["counts"]] for name, tensor in steps.items()}, now, over_E, wins


def ppo_loss(team: Team, batch: dict[str, Tensor]) -> Tensor:
    log_prob_BNA = team.log_probs(batch["obs"], batch["mask"])
    ratio_BN = (log_prob_BNA.gather(-1, batch["action"]) - batch["log_prob"]).exp().squeeze(-1)
    advantage_B1 = ((batch["advantage"] - batch["advantage"].mean()) / batch["advantage"].std())[:, None]
    gain_BN = torch.min(ratio_BN * advantage_B1, ratio_BN.clamp(1 - CLIP, 1 + CLIP) * advantage_B1)
    entropy_BN = -(log_prob_BNA.exp() * log_prob_BNA).sum(-1)
    alive_BN = batch["mask"].sum(-1) > 1
    value_loss = ((team.value(batch["state"]) - batch["return"]) / 10).square().mean()
    return value_loss - (gain_BN + ENTROPY_WEIGHT * entropy_BN)[alive_BN].mean()


@torch.no_grad()
def win_rate(envs: VectorEnv, team: Team, seed: int) -> float:
    """Of the likeliest actions. Each battle counts once, so that quick endings are not over-counted."""
    obs, info = envs.reset(seed=seed)
    won_E = np.full(envs.num_envs, np.nan)
    while np.isnan(won_E).any():
        now = seen(obs, info)
        obs, _, _, _, info = envs.step(team.log_probs(now["obs"], now["mask"]).argmax(-1).numpy())
        won_E = np.where(np.isnan(won_E) & info["_win_rate"], info["win_rate"], won_E)
    return float(won_E.mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--map", default="3m")
    parser.add_argument("--steps", type=int, default=400_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--opponent", nargs="+", default=["stock"])
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    envs = VectorEnv(f"battle:{args.map}", N_BATTLES, opponent=args.opponent)
    team = Team(envs)
    optimizer = torch.optim.Adam(team.parameters(), LEARNING_RATE)
    first_seed = 2 * N_BATTLES * args.seed  # Battle i takes first_seed + i.
    now, over_E = seen(*envs.reset(seed=first_seed)), torch.zeros(N_BATTLES, dtype=torch.bool)
    for played in range(0, args.steps, N_BATTLES * ROUND_STEPS):
        steps, now, over_E, wins = play_round(envs, team, now, over_E)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - played / args.steps)
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(steps["obs"])).chunk(MINIBATCHES):
                optimizer.zero_grad()
                ppo_loss(team, {name: tensor[rows] for name, tensor in steps.items()}).backward()
                nn.utils.clip_grad_norm_(team.parameters(), 1.0)
                optimizer.step()
        if played // (N_BATTLES * ROUND_STEPS) % 10 == 0:
            print(f"{played + N_BATTLES * ROUND_STEPS:>9,} steps: won {sum(wins):.0f} of {len(wins)} battles")
    rate = win_rate(envs, team, first_seed + N_BATTLES)
    print(f"Win rate in {N_BATTLES} fresh battles of {args.map} in the simulator: {rate:.0%}")


if __name__ == "__main__":
    main()
