"""What a report knows of one run, ours or another project's."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from parl_apps.envs.contract import Array, is_rate
from parl_apps.report.statistics import Curve, Estimate
from parl_apps.runs.certificate import Certificate
from parl_apps.runs.folder import RunFolder
from parl_apps.training.scoreboard import metric_name

Warn = Callable[[str], None]
Policy = Literal["best", "last"]
COUNTS = {"env_steps": "environment steps", "updates": "updates"}
"""The axes by which a run may count its length, in words."""


@dataclass(eq=False)
class Run:
    folder: RunFolder
    task: str | None
    """None if another project trained it."""
    method: str
    settings: dict[str, Any]
    columns: dict[str, Array]
    """Its axis, the wall time and the evaluation scores. Another project's run has no wall time."""
    summary: dict[str, Any]
    """Empty until the run has finished. It lacks `final` where no best policy was scored."""
    game_title: str | None = None
    diverged_at: int | None = None
    """The step, if it did. Then it has no summary."""
    label: str | None = None
    """The user's name for its algorithm."""
    certificates: list[tuple[str, Certificate]] = field(default_factory=list)
    """Each with the policy that it is of: `best` or `latest`."""
    own_metrics: dict[str, Curve] = field(default_factory=dict)
    """Steps and values of what a user's class reported."""

    @property
    def name(self) -> str:
        return str(self.folder.path)

    @property
    def diverged(self) -> bool:
        return self.diverged_at is not None

    @property
    def axis(self) -> str:
        """A run on a dataset plays no steps."""
        return "updates" if self.settings.get("dataset") else "env_steps"

    @property
    def unit(self) -> str:
        """The setting that gives its length."""
        return self.axis.removeprefix("env_")

    @property
    def headline(self) -> str:
        logged = (name for name in ("win_rate", "mean_score") if self.has(name))
        return str(self.summary.get("headline") or next(logged, "mean_return"))

    def has(self, measure: str) -> bool:
        return metric_name("eval", measure) in self.columns

    def curve(self, axis: str, measure: str) -> Curve:
        return self.columns[axis], self.columns[metric_name("eval", measure)]

    def score(self, policy: Policy, measure: str) -> Estimate | None:
        """On fresh episodes. Where the last policy played none, its last evaluation stands in."""
        if result := self.summary.get("final" if policy == "best" else "last"):
            return Estimate(result[measure], result.get(f"{measure}_ci95"), is_rate(measure))
        if self.summary and policy == "last":
            return Estimate(float(self.curve(self.axis, measure)[1][-1]), None, is_rate(measure))
        return None

    def scores_by(self, what: str, policy: Policy, measure: str) -> dict[str, float]:
        """On fresh episodes, for each `map`, or each `opponent` that was drawn from a mix, by its label."""
        by_label = (self.summary.get("final" if policy == "best" else "last") or {}).get(f"by_{what}", {})
        return {label: scores[measure] for label, scores in by_label.items() if measure in scores}

    def up_to(self, steps: int) -> "Run":
        """As if it had ended there, with the score that its curve has at that step."""
        step_X = self.columns[self.axis]
        if step_X[-1] < steps:
            return self
        kept_X = np.append(step_X[step_X < steps], steps)
        solved_at = self.summary.get("solved_at")
        return replace(
            self,
            diverged_at=None,
            settings=self.settings | {self.unit: steps},
            columns={name: np.interp(kept_X, step_X, column) for name, column in self.columns.items()},
            summary={
                self.axis: steps,
                "headline": self.headline,
                "solved_at": solved_at if solved_at and solved_at[self.axis] <= steps else None,
            },
            own_metrics={
                name: (x[x <= steps], y[x <= steps])
                for name, (x, y) in self.own_metrics.items()
                if x[0] <= steps
            },
        )
