"""Where a run stands. With the learner and its random stream, this is a checkpoint."""

from dataclasses import dataclass, field

from parl_apps.adversaries.contract import Plain
from parl_apps.envs.contract import Snapshot
from parl_apps.rollout.collector import Games


@dataclass
class RunState:
    """Field names are part of the checkpoint format."""

    games: list[Games | None]
    """Each actor's games at the start of this round; with several maps, those of one map after another."""
    round: int = 0
    env_steps: int = 0
    episodes: int = 0
    updates: int = 0
    replayed_transitions: int = 0
    wall_seconds: float = 0.0
    save_seconds: float = 0.0
    first_update_seconds: float | None = None

    # What this round's actors were sent. Keeping it lets a checkpoint fall between any two updates.
    acting_weights: Snapshot = field(default_factory=dict)
    exploration: float = 0.0
    briefings: dict[str, Plain] = field(default_factory=dict)
    tested_weights: Snapshot | None = None
    """The whole model as it was when this round began, if the round includes an evaluation."""
    next_test_at: int = 0
    map: int = 0
    rounds_owed: list[float] = field(default_factory=list)
    """To each map, where there are several."""

    best_weights: Snapshot | None = None
    best_rank: list[float] = field(default_factory=list)
    best_env_steps: int = 0
    solved_at: dict[str, float] | None = None
    recent_scores: list[dict[str, float]] = field(default_factory=list)
    """Of the last 100 training episodes."""

    update_sums: dict[str, list[float]] = field(default_factory=dict)
    """Sum and count of each update metric since the last row."""
    rows: list[dict[str, float]] = field(default_factory=list)
