"""PyMARL's agents in NumPy, which plays only the living and so is cheap enough to fit the rules with."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from parl_apps.envs.battle.env import BattleEnv
from parl_apps.envs.battle.fitted import Fitted
from parl_apps.envs.battle.units import NO_OP
from parl_apps.envs.contract import Array, Step

Player = Callable[[Step], Array]


def network(file: Path, n_envs: int, n_agents: int) -> Player:
    """Greedy play for one battle in each slot. `L` is the living agents of the slots still in play."""
    with np.load(file) as arrays:
        weights = {name: np.ascontiguousarray(arrays[name].T, np.float32) for name in arrays}
    width, n_actions = weights["fc2.weight"].shape
    from_obs, from_action, from_id = np.split(weights["fc1.weight"], [-n_actions - n_agents, -n_agents])
    from_id = from_id + weights["fc1.bias"]
    from_action = np.vstack([from_action, np.zeros(width, np.float32)])
    hidden_ENH = np.zeros((n_envs, n_agents, width), np.float32)
    action_EN = np.full((n_envs, n_agents), n_actions)

    def act(step: Step) -> Array:
        living = slot_L, agent_L = np.nonzero(~step.mask_ENA[..., NO_OP] & ~step.done_E[:, None])
        x_LH = step.obs_ENO[living] @ from_obs + from_action[action_EN[living]] + from_id[agent_L]
        hidden_LH = hidden_ENH[living]
        by_input = np.maximum(x_LH, 0) @ weights["rnn.weight_ih"] + weights["rnn.bias_ih"]
        by_hidden = hidden_LH @ weights["rnn.weight_hh"] + weights["rnn.bias_hh"]
        gates = 0.5 + 0.5 * np.tanh(0.5 * (by_input[:, :-width] + by_hidden[:, :-width]))
        new_LH = np.tanh(by_input[:, -width:] + gates[:, :width] * by_hidden[:, -width:])
        hidden_ENH[living] = hidden_LH = new_LH + gates[:, width:] * (hidden_LH - new_LH)
        q_LA = hidden_LH @ weights["fc2.weight"] + weights["fc2.bias"]
        action_EN[:] = NO_OP
        action_EN[slot_L, agent_L] = np.where(step.mask_ENA[living], q_LA, -np.inf).argmax(1)
        return action_EN

    return act


def at_random(seed: int) -> Player:
    rng = np.random.default_rng(seed)
    return lambda step: (rng.random(step.mask_ENA.shape, np.float32) + step.mask_ENA).argmax(2)


def heuristic(env: BattleEnv) -> Player:
    policy, rng = env.heuristic(), np.random.default_rng(0)
    memory_ENM = np.zeros((len(env.units_EU), env.spec.n_agents, policy.memory_size), np.float32)

    def act(step: Step) -> Array:
        action_EN, memory_ENM[:] = policy.act(step, memory_ENM, rng)
        return action_EN

    return act


def play(env: BattleEnv, player: Player, seed: int) -> dict[str, float]:
    """The means over one battle in each slot, named as the evidence names them."""
    n_envs = len(env.units_EU)
    step = env.reset(np.ones(n_envs, bool), (seed << 20) + np.arange(n_envs, dtype=np.uint64))
    total = length = 0.0
    while not step.done_E.all():
        length += n_envs - step.done_E.sum()
        step = env.step(player(step))
        total += step.reward_EN[:, 0].sum(dtype=float)
    means = {name: float(value_E.mean()) for name, value_E in step.measures.items()}
    return means | {"mean_return": total / n_envs, "length": length / n_envs}


def play_network(file: Path, map_name: str, fitted: Fitted, episodes: int, seed: int) -> dict[str, float]:
    env = BattleEnv(map_name, episodes, fitted=fitted)
    return play(env, network(file, episodes, env.spec.n_agents), seed)
