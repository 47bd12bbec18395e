"""EPyMARL's parallel runner on one `VectorEnv`, in place of a process for each battle.

Copy this file to EPyMARL's `src/runners/`; docs/other-frameworks.md has the rest. The runner's own loop is
unchanged. It sends each battle a command before it waits for any, so the first wait plays them all.
"""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from runners.parallel_runner import ParallelRunner

from parl_apps.api import VectorEnv


class Battles:
    def __init__(
        self, count: int, map_name: str, seed: int, continuing_episode: bool = False, **settings: Any
    ) -> None:
        self.envs = VectorEnv(f"battle:{map_name}", count, **settings)
        self.continuing_episode, self.sent = continuing_episode, {}
        self.obs, self.info = self.envs.reset(seed=seed)

    def send(self, battle: int, message: tuple[str, Any]) -> None:
        if message[0] in ("render", "save_replay"):
            raise NotImplementedError(f"{message[0]} needs StarCraft II")
        self.sent[battle], self.command = message[1], message[0]

    def recv(self, battle: int) -> dict[str, Any]:
        sent, self.sent = self.sent, {}
        if self.command == "get_stats":
            return {}
        if sent and self.command == "reset":
            self.obs, self.info = self.envs.reset()
        elif sent:
            # Nobody reads the battles that have ended, so any available action serves there.
            action_EN = self.info["action_mask"].argmax(-1)
            action_EN[list(sent)] = list(sent.values())
            self.obs, self.reward_E, terminated_E, self.truncated_E, self.info = self.envs.step(action_EN)
            self.over_E = terminated_E | self.truncated_E
        seen = {"obs": self.obs, "state": self.info["state"], "avail_actions": self.info["action_mask"]}
        answer = {name: array[battle] for name, array in seen.items()}
        return answer if self.command == "reset" else answer | self.outcome(battle)

    def outcome(self, battle: int) -> dict[str, Any]:
        info = {name: float(self.info[name][battle]) for name in ("dead_allies", "dead_enemies")}
        info["battle_won"] = bool(self.info["win_rate"][battle])
        if self.continuing_episode:
            info["episode_limit"] = bool(self.truncated_E[battle])
        return {"reward": float(self.reward_E[battle]), "terminated": bool(self.over_E[battle]), "info": info}


class VectorRunner(ParallelRunner):
    def __init__(self, args: Any, logger: Any) -> None:
        if not args.common_reward:
            raise ValueError("a battle pays the whole team; set common_reward=True")
        self.args, self.logger, self.batch_size = args, logger, args.batch_size_run
        battles = Battles(self.batch_size, **args.env_args)
        self.parent_conns = [
            SimpleNamespace(send=partial(battles.send, battle), recv=partial(battles.recv, battle))
            for battle in range(self.batch_size)
        ]
        self.episode_limit = battles.envs.max_episode_steps
        self.env_info = {
            "n_agents": battles.envs.n_agents,
            "n_actions": battles.info["action_mask"].shape[-1],
            "obs_shape": battles.obs.shape[-1],
            "state_shape": battles.info["state"].shape[-1],
            "episode_limit": self.episode_limit,
        }
        self.t = self.t_env = 0
        self.train_returns, self.test_returns, self.train_stats, self.test_stats = [], [], {}, {}
        self.log_train_stats_t = -np.inf
