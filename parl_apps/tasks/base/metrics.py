"""What an update reports. Every name opens with `train_`, as in PARL's examples."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from parl_apps.envs.contract import Floats
from parl_apps.errors import UserError

Metrics = dict[str, float]
STOCK_METRICS = tuple(
    f"train_{name}" for name in ("loss", "td_error", "q", "grad_norm", "actor_loss", "imitation")
)
_NAME = re.compile(r"[\w./-]{1,64}")
_OF_EPISODES = ("reward", "steps", "win_rate", "mean_score")


def as_metrics(reported: Any, owner: Callable[[], str] = lambda: "the learner") -> Metrics:
    """From numbers, or tensors of one number, under any names. `owner` is asked only for a message."""
    if not isinstance(reported, Mapping):
        raise UserError(
            f"{owner()}: an update must return a dict of metrics, not a {type(reported).__name__}"
        )
    metrics = {}
    for name, value in reported.items():
        short = str(name).removeprefix("train_")
        if not _NAME.fullmatch(short) or short in _OF_EPISODES:
            raise UserError(
                f"{owner()}: {name!r} cannot name a metric: use up to 64 letters, digits and _ . / -, "
                f"and none of {', '.join(_OF_EPISODES)}, which describe the episodes"
            )
        shape = list(getattr(value, "shape", ()))
        if shape not in ([], [1]) or not hasattr(value, "__float__"):
            given = f"of shape {shape}" if shape else f"a {type(value).__name__}"
            raise UserError(f"{owner()}: the metric {name!r} must be one number, but is {given}")
        metrics[f"train_{short}"] = float(value.item() if hasattr(value, "item") else value)
    return metrics


def td_metrics(q_B: Floats, target_B: Floats) -> Metrics:
    return {"td_error": abs(q_B - target_B).sum() / len(q_B), "q": q_B.sum() / len(q_B)}
