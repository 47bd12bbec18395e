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
OTHERS = (
    "1c3s5z__qmix__zzq-bot_1",
    "2c_vs_64zg__qmix__rainandwind1_1",
    "2c_vs_64zg__qmix__rainandwind1_2",
    "2s3z__qmix__miruyoun_1",
    "3m__qmix__zzq-bot_1",
    "3s5z__qmix__jonarain_1",
    "3s_vs_3z__qmix__zzq-bot_1",
    "3s_vs_4z__qmix__rainandwind1_1",
    "3s_vs_4z__qmix__rainandwind1_2",
    "5m_vs_6m__qmix_td_lambda__mtdickens_1",
    "6h_vs_8z__qmix__rainandwind1_1",
    "8m__qmix__miruyoun_1",
    "8m__qmix__rainandwind1_1",
    "8m__qmix__rainandwind1_2",
    "8m__relaxed_qmix__miruyoun_1",
    "MMM2__qmix__jonarain_1",
    "MMM2__qmix__jonarain_2",
    "MMM2__qmix__rainandwind1_1",
    "MMM2__qmix__rainandwind1_2",
    "MMM2__relaxed_qmix__miruyoun_1",
    "MMM__qmix__zzq-bot_1",
    "bane_vs_bane__qmix__rainandwind1_1",
    "bane_vs_bane__qmix__rainandwind1_2",
    "corridor__qmix__miruyoun_1",
    "corridor__relaxed_qmix__miruyoun_1",
)
"""The rest of the evidence at the time of the fit, in order of name."""


def left_out(names: Iterable[str]) -> set[str]:
    """The first and third of every five `OTHERS`, which are 10 of the 31, and any network added since."""
    fitted = (name for place, name in enumerate(OTHERS) if place % 5 not in (0, 2))
    return set(names).difference(WATCHED, fitted)
