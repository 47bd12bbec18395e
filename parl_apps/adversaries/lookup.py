"""The kinds of adversary that a run's settings ask for."""

from typing import Any

from parl_apps.adversaries.attackers import Attackers
from parl_apps.adversaries.contract import Population
from parl_apps.adversaries.league import League
from parl_apps.adversaries.losing_lines import KnownLosses

KINDS: list[type[Population]] = [League, Attackers, KnownLosses]
"""A later one wraps the game, and the team's acting, as the earlier ones left them."""


def adversaries_of(settings: Any) -> list[type[Population]]:
    return [kind for kind in KINDS if kind.is_asked_for(settings)]
