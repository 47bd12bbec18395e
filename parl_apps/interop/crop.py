"""CROP's `--dqn-type`: seven names for one architecture, and a NoisyNet that scales its frames twice."""

import re

from parl_apps.envs.contract import EnvSpec, Snapshot
from parl_apps.errors import UserError, unknown_name
from parl_apps.interop.weights.contract import Unsaid

_PLAIN_LAYOUTS = ("nature", "aug", "adv", "pgd", "cov", "graddqn", "radialrl")
_NOISY_INPUT_SCALE = {"noisynet": 1 / 255, "noisynet-unit": 1.0}
"""Applied to frames already in [0, 1]. CROP's NoisyNet divides by 255 inside, and so do its callers."""
LAYOUTS = (*_PLAIN_LAYOUTS, *_NOISY_INPUT_SCALE, "sb3")

_SEQUENTIAL_KEY = re.compile(r"(?:module\.)?(?:network\.)?\d{1,3}\.(weight|bias)(_mu|_sig)?")


def layouts_that_fit(arrays: Snapshot) -> tuple[str, ...]:
    if any(key.startswith("q_net.") for key in arrays):
        return ("sb3",)
    if not any(_SEQUENTIAL_KEY.fullmatch(key) for key in arrays):
        return ()
    return tuple(_NOISY_INPUT_SCALE) if any(key.endswith("_mu") for key in arrays) else _PLAIN_LAYOUTS


def check_layout(arrays: Snapshot, spec: EnvSpec, layout: str | None) -> None:
    found = layouts_that_fit(arrays)
    if layout is None:
        if spec.pixels and "noisynet" in found:
            raise Unsaid(
                "its noisy layers do not show how frames are scaled; give --dqn-type noisynet if they are"
                " divided by 255 twice, as in CROP's code, or --dqn-type noisynet-unit if once"
            )
    elif layout.lower() not in LAYOUTS:
        raise unknown_name("--dqn-type", layout, LAYOUTS)
    elif layout.lower() not in found:
        mend = f"use --dqn-type {' or '.join(found[:2] if 'noisynet' in found else found[:1])}"
        raise UserError(f"its keys are not --dqn-type {layout}'s; {mend if found else 'leave it out'}")


def input_scale(spec: EnvSpec, layout: str | None) -> float:
    return _NOISY_INPUT_SCALE.get((layout or "").lower(), 1.0) if spec.pixels else 1.0
