"""How a run is carried out this time. None of it changes what is learned, so none of it is stored."""

import shlex
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from parl_apps.errors import UserError
from parl_apps.policies.evaluate import Progress
from parl_apps.rollout.pool import check_cluster
from parl_apps.settings import flag_for

Callback = Callable[[dict[str, float]], object]
"""Given each new row of metrics."""


@dataclass(frozen=True)
class Launch:
    cluster: str | None = None
    key_file: str | Path | None = None
    board: bool = False
    progress: Progress | None = None
    callback: Callback | None = None
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if self.callback is not None and not callable(self.callback):
            raise UserError("callback must be a function of one argument, the row of metrics")

    def free_slots(self, actors: int) -> int | None:
        """Refuses a cluster that cannot serve one such run. None if the run starts its own."""
        return check_cluster(actors, self.cluster, self.key_file)

    def how_to_go_on(self, folder: Path, total: Mapping[str, object], device: str = "auto") -> str:
        """`--device gpu` is what makes `run.sh` take the environment that has Paddle's GPU build."""
        flags = {flag_for(unit): count for unit, count in total.items()} | {
            "--cluster": self.cluster,
            "--key-file": self.key_file,
        }
        flags["--device"] = device if device == "gpu" else None
        words = [word for flag, value in flags.items() if value for word in (flag, str(value))]
        return "go on with: " + shlex.join(["resume", str(folder), *words])
