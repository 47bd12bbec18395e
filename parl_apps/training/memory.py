"""Refusing a replay buffer that the machine cannot hold, before any time is spent filling it."""

from pathlib import Path
from typing import Any

import psutil

from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError
from parl_apps.tasks.contract import Task

_CGROUPS = Path("/sys/fs/cgroup")


def describe_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(1, count / 1e6):.0f} MB"


def available_bytes() -> int:
    """Free memory, or the limit that a container or a scheduler has set, if that is less."""
    limits = [psutil.virtual_memory().available]
    membership = Path("/proc/self/cgroup")
    if membership.exists():
        group = Path(membership.read_text().splitlines()[-1].rpartition(":")[2].lstrip("/"))
        files = [_CGROUPS / folder / "memory.max" for folder in (group, *group.parents)]
        limits += [
            int(text) for file in files if file.exists() and (text := file.read_text().strip()).isdigit()
        ]
    return min(limits)


def checked_memory_bytes(task: Task, settings: Any, spec: EnvSpec) -> int:
    available = available_bytes()
    try:
        if (wanted := task.memory_bytes(settings, spec)) <= available:
            return wanted
        needed = describe_bytes(wanted)
    except MemoryError:
        needed = "more memory than can be reserved"
    if not hasattr(settings, "replay_buffer_size"):
        raise UserError(f"{task.name} needs {needed}, but {describe_bytes(available)} is available")
    raise UserError(
        f"a replay buffer of {settings.replay_buffer_size:,} needs {needed}, but {describe_bytes(available)} "
        "is available; lower --replay-buffer-size"
    )
