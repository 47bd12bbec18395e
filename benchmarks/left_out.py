"""Which of the real game's networks take no part in choosing or fitting the simulator's rules."""

from collections.abc import Iterable

WATCHED = (
    "27m_vs_30m__sac_qmix__flickerniko_1",
    "2s_vs_1sc__sac_qmix__flickerniko_1",
    "3s5z_vs_3s6z__sac_qmix__flickerniko_1",
    "5m_vs_6m__qmix_td_lambda__mtdickens_2",
    "5m_vs_6m__sac_qmix__flickerniko_1",
    "6h_vs_8z__sac_qmix__flickerniko_1",
)
"""Their lost battles are watched for missing rules, so they cannot also be the test of those rules."""


def left_out(names: Iterable[str]) -> set[str]:
    """The first and third of every five other networks, in order of name: 10 of the 31."""
    others = sorted(set(names).difference(WATCHED))
    return {name for place, name in enumerate(others) if place % 5 in (0, 2)}
