"""Writing an agent network's input rows in one pass."""

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets.elementwise import kernel
from parl_apps.nets.threads import row_spans, side_by_side
from parl_apps.runtime.lanes import WIDTH, load, store

_WORK_PER_VALUE = 16  # in multiply-adds that take as long


@kernel
def _fill(obs_RNO: Floats, tail_NX: Floats, choice_B: Array, n_choices: int, out_BI: Floats) -> None:
    n_rows, n_agents, n_obs = obs_RNO.shape
    for r in range(n_rows):
        for n in range(n_agents):
            b = r * n_agents + n
            for o in range(0, n_obs, WIDTH):
                store(out_BI, b, o, load(obs_RNO[r], n, o))
            for x in range(0, tail_NX.shape[1], WIDTH):
                store(out_BI, b, n_obs + x, load(tail_NX, n, x))
            if b < len(choice_B) and 0 <= choice_B[b] < n_choices:
                out_BI[b, n_obs + choice_B[b]] = 1


def fill_rows(obs_RNO: Floats, tail_NX: Floats, choice_B: Array, n_choices: int, out_BI: Floats) -> None:
    """Each observation, then its agent's tail, whose first `n_choices` columns take the choice one-hot."""
    n_rows, n_agents, n_obs = obs_RNO.shape
    if len(tail_NX) != n_agents or out_BI.shape != (n_rows * n_agents, n_obs + tail_NX.shape[1]):
        raise ValueError(f"observations of shape {obs_RNO.shape} do not make inputs of shape {out_BI.shape}")
    if obs_RNO.dtype != np.float32 or obs_RNO.strides[2] != 4:
        obs_RNO = np.array(obs_RNO, np.float32, order="C")
    if n_rows == 1:
        return _fill(obs_RNO, tail_NX, choice_B, n_choices, out_BI)

    def fill(rows: slice) -> None:
        own = slice(rows.start * n_agents, rows.stop * n_agents)
        _fill(obs_RNO[rows], tail_NX, choice_B[own], n_choices, out_BI[own])

    side_by_side(fill, row_spans(n_rows, _WORK_PER_VALUE * n_agents * out_BI.shape[1]))
