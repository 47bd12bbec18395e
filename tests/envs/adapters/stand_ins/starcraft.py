"""A stand-in for the smac and smacv2 packages, with their interface and their ways of failing.

The "game" is a sleeping child process. A battle is won by three steps in which every agent attacks, lost at
once if all move north, and otherwise runs out of time. A file in `$SC2PATH/faults` sets off one fault.
"""

import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np

MAPS = {"3m": {}, "8m": {}} | {
    f"10gen_{race}": {"map_name": "32x32_flat"} for race in ("protoss", "terran", "zerg")
}


def get_smac_map_registry():
    return MAPS


def _record(event, **details):
    with Path(os.environ["SC2PATH"], "events").open("a") as file:
        file.write(json.dumps({"event": event, **details}) + "\n")


def _fault(name):
    try:
        Path(os.environ["SC2PATH"], "faults", name).unlink()
    except FileNotFoundError:
        return False
    return True


class StarCraft2Env:
    def __init__(
        self,
        map_name="8m",
        difficulty="7",
        seed=None,
        continuing_episode=False,
        replay_dir="",
        replay_prefix="",
        reward_win=200,
    ):
        self.reward_win = reward_win
        self.map_name, self.difficulty, self._seed = map_name, difficulty, seed
        self.continuing_episode, self.replay_dir, self.replay_prefix = (
            continuing_episode,
            replay_dir,
            replay_prefix,
        )
        self.n_agents, self.n_actions, self.obs_size, self.state_size = 3, 9, 30, 48
        self.episode_limit, self.force_restarts, self._episode_count, self._reward_divisor = 60, 0, 0, 0

    def get_env_info(self):
        sizes = {"state_shape": self.state_size, "obs_shape": self.obs_size, "n_actions": self.n_actions}
        return sizes | {"n_agents": self.n_agents, "episode_limit": self.episode_limit}

    map_type, n_actions_no_attack, unit_type_bits = "marines", 6, 0

    def get_obs_move_feats_size(self):
        return 4

    def get_obs_enemy_feats_size(self):
        return 3, 5

    def get_obs_ally_feats_size(self):
        return 2, 5

    def _launch(self):
        if _fault("launch"):
            raise ConnectionError("Failed to connect to the SC2 websocket. Is it up?")
        print("Version: B75689 (SC2.4.10)", flush=True)
        self._game = subprocess.Popen(["sleep", "600"])
        _record("launch", pids=[os.getpid(), self._game.pid], difficulty=self.difficulty, seed=self._seed)

    def full_restart(self):
        self._game.kill()
        self._game.wait()
        self._launch()
        self.force_restarts += 1

    def reset(self):
        _record("reset")
        if self._episode_count == 0:
            self._launch()
            self._reward_divisor += 1
        if _fault("reset"):
            self.full_restart()
        else:
            self._steps = self._volleys = 0
        return self.get_obs(), self.get_state()

    def step(self, actions):
        assert all(mask[action] for mask, action in zip(self.get_avail_actions(), actions, strict=True)), (
            "Agent cannot perform action"
        )
        if _fault("step"):
            self.full_restart()
            return 0, True, {}
        if _fault("die"):
            os._exit(1)
        if _fault("hang"):
            time.sleep(600)
        if _fault("wait-for-another"):
            while not _fault("here"):
                time.sleep(0.01)
        elif _fault("be-the-other"):
            Path(os.environ["SC2PATH"], "faults", "here").touch()
        attacked, lost = min(actions) >= 6, set(actions) == {2}
        self._steps, self._volleys = self._steps + 1, self._volleys + attacked
        won = self._volleys == 3
        info = {"battle_won": won, "dead_allies": self.n_agents * lost, "dead_enemies": self._volleys}
        ended = won or lost or self._steps >= self.episode_limit
        if ended and not (won or lost) and self.continuing_episode:
            info["episode_limit"] = True
        self._episode_count += ended
        return (attacked + 17 * won * self.reward_win / 200) / self._reward_divisor, ended, info

    def get_obs(self):
        return [np.full(self.obs_size, self._steps / 60, np.float32) for _ in range(self.n_agents)]

    def get_state(self):
        return np.full(self.state_size, self._volleys, np.float32)

    def get_avail_actions(self):
        return [[0] + [1] * (self.n_actions - 1) for _ in range(self.n_agents)]

    def save_replay(self):
        name = f"{self.replay_prefix or self.map_name}_2020-01-01-00-00-00.SC2Replay"
        Path(os.environ["SC2PATH"], "Replays", self.replay_dir, name).write_bytes(b"replay")


class StarCraftCapabilityEnvWrapper:
    def __init__(self, capability_config, use_unit_ranges=False, obs_own_pos=False, **options):
        assert use_unit_ranges and obs_own_pos, "not the benchmark"
        assert "env_key" not in capability_config["team_gen"], "the configuration was used before"
        capability_config["team_gen"]["env_key"] = "team_gen"
        self.env = StarCraft2Env(**options)
        self.env.n_agents, self.env.n_actions = (
            capability_config["n_units"],
            6 + capability_config["n_enemies"],
        )

    def reset(self):
        """Returns nothing, as the real one does after a retry."""
        self.env.reset()

    def __getattr__(self, name):
        return getattr(self.env, name)
