"""What tells two runs apart, beside their seeds."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from parl_apps.report.run import Run

COSMETIC = ("no_graphics", "sc2_replay_dir")
_NO_PART_OF_A_METHOD: tuple[str, ...] = (
    *COSMETIC,
    "seed",
    "device",
    "env",
    "facts",
    "provenance",
    "opponent",
    "opponents",
)
_NO_PART_OF_A_METHOD += ("dataset", "data", "keep_policies")
_OF_ITS_LENGTH = ("steps", "updates", "lr_anneal_steps", "stretches")
_MOST_IN_A_LABEL = 3


def shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)


def traits(run: Run) -> dict[str, Any]:
    """Its settings and facts, by the names that `--by` and `--pool` take."""
    facts = dict(run.settings["facts"])
    code = {f"{field}_code": "+".join(sums) for field, sums in facts.pop("code").items()}
    found = {"task": run.task, **code, **run.settings, **facts}
    if len(set(found["sides"])) == 1:  # one team, whether or not it was named
        found["sides"] = []
    if run.task:  # playing in the learner's process gives what one actor gives
        found["actors"] = max(1, found["actors"])
    return {name: value for name, value in found.items() if name not in _NO_PART_OF_A_METHOD}


def _round_steps(of_run: Mapping[str, Any]) -> int:
    return int(of_run["actors"] * of_run["envs_per_actor"] * of_run["round_steps"])


def differences(runs: Sequence[Run], pool: Collection[str]) -> dict[str, list[str]]:
    """For each trait in which they differ, every run's value."""
    each, found = list(map(traits, runs)), {}
    points = sorted(step for of_run in each for step in of_run["stretches"])
    for of_run in each:  # Runs of one length end up to a round apart, and so are stretched there.
        of_run["stretches"] = [
            next(point for point in points if step - point < _round_steps(of_run))
            for step in of_run["stretches"]
        ]
    for name in {name: None for of_run in each for name in of_run if name not in pool}:
        values = [of_run.get(name) for of_run in each]
        # A run that recorded no checksum is no evidence of an edit.
        known = [value for value in values if value is not None or not name.endswith("_code")]
        if any(value != known[0] for value in known):
            found[name] = list(map(shown, values))
    return found


def stand_in(run: Run, runs: Sequence[Run]) -> Run:
    """A run that diverged stays with its fellow seeds when they are trained further."""
    if not run.diverged:
        return run
    fellows = [other for other in runs if other.summary and not differences([run, other], _OF_ITS_LENGTH)]
    longer = [other for other in fellows if other.settings[run.unit] >= run.settings[run.unit]]
    return min(longer, key=lambda other: other.settings[run.unit], default=run)


def suffixes(differing: Mapping[str, Sequence[str]]) -> list[str]:
    """For each run's label: all the differences, or if they are many, enough to tell the runs apart."""
    named, n_kinds = list[str](), 1
    for name in differing:
        n_now = len(set(zip(*(differing[each] for each in (*named, name)), strict=True)))
        if n_now > n_kinds or len(differing) <= _MOST_IN_A_LABEL:
            named, n_kinds = [*named, name], n_now
    words = [[f" {name}={value}" for value in differing[name]] for name in named]
    return ["".join(of_run) + " etc." * (len(named) < len(differing)) for of_run in zip(*words, strict=True)]
