"""CROP's `--dqn-type`: seven names for one architecture, and a NoisyNet that scales its frames twice."""

import logging
import re

from parl_apps.envs.contract import EnvSpec, Snapshot
from parl_apps.errors import UserError, unknown_name

_PLAIN_LAYOUTS = ("nature", "aug", "adv", "pgd", "cov", "graddqn", "radialrl")
_NOISY_INPUT_SCALE = {"noisynet": 1 / 255, "noisynet-unit": 1.0}
"""Applied to frames already in [0, 1]. CROP's NoisyNet divides by 255 inside, and so do its callers."""
LAYOUTS = (*_PLAIN_LAYOUTS, *_NOISY_INPUT_SCALE, "sb3")

_SEQUENTIAL_KEY = re.compile(r"(?:module\.)?(?:network\.)?\d{1,3}\.(weight|bias)(_mu|_sig)?")
_log = logging.getLogger(__name__)


def layouts_that_fit(arrays: Snapshot) -> tuple[str, ...]:
    if any(key.startswith("q_net.") for key in arrays):
        return ("sb3",)
    if not any(_SEQUENTIAL_KEY.fullmatch(key) for key in arrays):
        return ()
    return tuple(_NOISY_INPUT_SCALE) if any(key.endswith("_mu") for key in arrays) else _PLAIN_LAYOUTS


def input_scale(arrays: Snapshot, spec: EnvSpec, layout: str | None) -> float:
    """With no layout named, the keys decide."""
    if layout is not None and layout.lower() not in LAYOUTS:
        raise unknown_name("--dqn-type", layout, LAYOUTS)
    found = layouts_that_fit(arrays)
    if layout is not None and layout.lower() not in found:
        mend = f"use --dqn-type {found[0]} or leave it out" if found else "leave it out"
        raise UserError(f"its keys are not --dqn-type {layout}'s; {mend}")
    scale = _NOISY_INPUT_SCALE.get((layout or found[0]).lower(), 1.0) if spec.pixels and found else 1.0
    if scale != 1 and layout is None:
        _log.warning(
            "read as --dqn-type noisynet, which divides frames by 255 twice as CROP's does; "
            "give --dqn-type noisynet-unit if yours divides once"
        )
    return scale
