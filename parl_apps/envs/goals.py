"""What counts as solving a game, whichever algorithm plays it."""

from dataclasses import dataclass

from parl_apps.envs.contract import EnvSpec

_THRESHOLDS = {"battle": 0.9, "smac": 0.9, "smacv2": 0.9, "paddle": 0.95, "tennis": 0.5}
_UNITY_TENNIS = (2, (24,), 2)
"""Agents, observation and actions: a Unity build does not say which scene it is."""
_CUSTOMARY = {"Pendulum-v1": -200.0}
"""Gymnasium games for which its registry gives no threshold."""


@dataclass(frozen=True)
class Goal:
    measure: str
    in_training: bool = False
    """Judged by the last 100 training episodes, and not by the greedy policy."""


def goal_of(env: str, headline: str, score: str = "max") -> Goal:
    """`score` is the setting of that name."""
    family = env.partition(":")[0]
    if family in ("tennis", "unity"):
        return Goal("mean_score" if score == "max" else "mean_return", in_training=True)
    return Goal("hit_rate" if family == "paddle" else headline)


def own_threshold(spec: EnvSpec, *, cut_short: bool) -> float | None:
    """None where the game sets none, and only `--success-threshold` can."""
    family, _, name = spec.name.partition(":")
    if family == "unity" and (spec.n_agents, spec.obs_shape, spec.n_actions) == _UNITY_TENNIS:
        family = "tennis"
    if family == "battle" and spec.side_N:  # One army's wins are the other's losses.
        return None
    if family != "gym":
        return _THRESHOLDS.get(family)
    from gymnasium import registry  # slow to load, and only its games need it

    name = name.rpartition(":")[2]
    threshold = _CUSTOMARY.get(name, getattr(registry.get(name), "reward_threshold", None))
    # Where every step costs, any policy reaches the threshold in an episode that is short enough.
    return None if threshold is None or (cut_short and threshold <= 0) else float(threshold)
