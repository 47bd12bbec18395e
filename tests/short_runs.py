"""Runs of each task that last a moment, yet fill their buffer and refresh their targets."""

import os
import subprocess
import sys
from pathlib import Path

from safetensors.numpy import load_file

from parl_apps.runs.metrics import read_metrics

REPOSITORY = Path(__file__).resolve().parents[1]
_COMMON = {
    "actors": 0,
    "envs_per_actor": 4,
    "round_steps": 25,
    "steps": 1200,
    "test_steps": 300,
    "test_episodes": 4,
}
_COMMON |= {"final_episodes": 4, "env_steps_per_update": 20, "batch_size": 8, "stop_when_solved": False}
_TRANSITIONS = {
    "replay_buffer_size": 600,
    "memory_warmup_size": 100,
    "hidden_sizes": "16",
    "max_episode_steps": 150,
}
SHORT = {
    "qmix": _COMMON
    | {"replay_buffer_size": 16, "memory_warmup_size": 8, "rnn_hidden_dim": 16, "update_target_interval": 7},
    "ppo": {
        name: value for name, value in _COMMON.items() if name not in ("env_steps_per_update", "batch_size")
    }
    | {
        "hidden_sizes": "16",
        "round_steps": 5,
        "optimizer": "adam",
        "minibatches": 1,
        "epochs": 1,
    },
    "dqn": _COMMON | _TRANSITIONS | {"update_target_interval": 7},
    "ddpg": _COMMON | _TRANSITIONS,
}
_CLOCKS = ("wall_seconds", "unix_time", "env_steps_per_second", "updates_per_second")


def flags(task, **changes):
    return [task, *(f"--{name}={value}" for name, value in (SHORT[task] | changes).items())]


def start(arguments, **options):
    """The command, as a user starts it."""
    environment = {**os.environ, "PYTHONPATH": str(REPOSITORY)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-m", "parl_apps", *map(str, arguments)], env=environment, **pipes, **options
    )


def what_was_learned(folder):
    """All that must not depend on timing, faults or interruptions."""
    weights = {
        (policy, name): array.tobytes()
        for policy in ("latest", "best")
        for name, array in load_file(folder / "checkpoints" / f"{policy}.safetensors").items()
    }
    rows = [
        {name: value for name, value in row.items() if name not in _CLOCKS} for row in read_metrics(folder)
    ]
    return weights, rows, (folder / "episodes.csv").read_text()
