"""The versions of the battle simulator's rules behind the scores of a report."""

import re
from collections.abc import Iterable

from parl_apps.report.run import Run


def versions_of(runs: Iterable[Run]) -> set[int]:
    return {version for run in runs for version in run.settings["facts"]["battle_rules"]}


def listed(versions: Iterable[int]) -> str:
    return " and ".join(map(str, sorted(versions)))


def titled(title: str, versions: set[int]) -> str:
    """One run's title for its game, made to name the rules of all the runs."""
    if not versions:
        return title
    plain = re.sub(r", rules version \d+$", "", title)
    return f"{plain}, rules version{'s' * (len(versions) > 1)} {listed(versions)}"
