"""How much memory this process may still take."""

import resource
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")


def describe_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(1, count / 1e6):.0f} MB"


def _cgroup_limits() -> list[int]:
    membership, files = Path("/proc/self/cgroup"), []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
            files += [_CGROUPS / controller / folder / name for folder in (group, *group.parents)]
    return [int(text) for file in files if file.exists() and (text := file.read_text().strip()).isdigit()]


def available_bytes() -> int:
    """Free memory, or less where a container or a scheduler has set a limit."""
    return min([psutil.virtual_memory().available, *_cgroup_limits()])


def addressable_bytes() -> float:
    """What `ulimit -v` or `-d` leaves to this one process."""
    used = psutil.Process().memory_info()
    taken = {resource.RLIMIT_AS: used.vms, resource.RLIMIT_DATA: getattr(used, "data", 0)}
    limits = {kind: resource.getrlimit(kind)[0] for kind in taken}
    left = [limit - taken[kind] for kind, limit in limits.items() if limit != resource.RLIM_INFINITY]
    return max(0, min(left, default=float("inf")))
