"""The page: its script, its style and every take in one file. `T` counts moments.

A take is a line of JSON and then its arrays, deflated, so that the browser unpacks only the one on show.
"""

import base64
import hashlib
import json
import zlib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from parl_apps import __version__
from parl_apps.envs.contract import Array, EnvSpec
from parl_apps.errors import UserError
from parl_apps.policies.certified import CertifiedRecipe
from parl_apps.report.games import measure_label
from parl_apps.report.video import was_won
from parl_apps.report.viewer.choice import Side
from parl_apps.report.viewer.takes import Take
from parl_apps.rollout.episodes import Episode

MAX_PAGE_BYTES = 2**28
_SCRIPT = ("tools", "take", "field", "plot", "details", "panel", "controls")
_SPARE_BITS = 12
"""Of an observation's or a metric's 23, which leaves the three digits that are shown."""


def _rounded(array: Array) -> Array:
    bits = np.array(array, np.float32).view(np.uint32)
    return ((bits + (1 << _SPARE_BITS - 1)) >> _SPARE_BITS << _SPARE_BITS).view(np.float32)


def _arrays(take: Take) -> dict[str, Array]:
    moments, acted = take.moments, take.moments[:-1]
    obs_TNO = np.stack([moment.obs_NO for moment in moments])
    arrays = {
        "step": np.array([moment.step for moment in moments]),
        "obs": obs_TNO if obs_TNO.dtype == np.uint8 else _rounded(obs_TNO),
        "mask": np.stack([moment.mask_NA for moment in moments]),
        "reward": np.stack(take.rewards),
        "action": np.array([moment.action_N for moment in acted]),
    }
    played_TN = np.array([moment.played_N for moment in acted])
    if played_TN.ndim == 2 and (played_TN != arrays["action"]).any():
        arrays["played"] = played_TN
    if take.stage:
        arrays["pose"] = np.array([moment.view for moment in moments])
        if any(moment.marks for moment in moments):
            arrays["filled"] = np.array([moment.filled_NO for moment in moments])
    else:
        pictures: list[Any] = [moment.view for moment in moments]
        arrays["pictures"] = np.frombuffer(b"".join(pictures), np.uint8)
        arrays["picture_ends"] = np.cumsum(list(map(len, pictures)), dtype=np.uint32)
    for name in ("score_NA", "team_value", "part_N"):
        if getattr(acted[0].reasons, name) is not None:
            arrays[name.partition("_")[0]] = np.array([getattr(moment.reasons, name) for moment in acted])
    for name in {name: None for moment in acted for name in moment.marks}:
        nobody_N = np.zeros(len(obs_TNO[0]), bool)
        arrays[f"mark:{name}"] = np.stack([moment.marks.get(name, nobody_N) for moment in acted])
    for name in {name: None for moment in acted for name in moment.reasons.metrics}:
        values = [moment.reasons.metrics.get(name, np.empty(0)).ravel() for moment in acted]
        arrays[f"metric:{name}"] = _rounded(np.concatenate(values))
    return arrays


def _packed(take: Take) -> str:
    """Of wider numbers, all first bytes come first, then all second ones: that deflates far better."""
    layout, parts = [], []
    for name, array in _arrays(take).items():
        kind = {np.dtype(bool): "u1", np.dtype(np.uint8): "u1", np.dtype(np.uint32): "u4"}.get(
            array.dtype, "f4"
        )
        layout.append((name, kind, array.shape))
        parts.append(array.astype(f"<{kind}").reshape(-1, 1).view(np.uint8).T.tobytes())
    metrics = [moment.reasons.metrics for moment in take.moments[:-1]]
    names = {name: None for each in metrics for name in each}
    shapes = [(name, [each[name].shape if name in each else [0] for each in metrics]) for name in names]
    header = {"arrays": layout, "metrics": shapes, "stage": take.stage and asdict(take.stage)}
    return base64.b64encode(zlib.compress(b"".join([json.dumps(header).encode(), b"\n", *parts]))).decode()


def _outcome(episode: Episode, spec: EnvSpec) -> dict[str, Any]:
    take, won = episode.kept[0], was_won(episode)
    returns = [f"{side}_return" for side in spec.side_N if f"{side}_return" in episode.scores]
    names = [spec.headline] * (spec.headline == "mean_score") + (returns or ["mean_return"])
    scores = [
        f"{measure_label(name)} {round(episode.scores[name], 3) + 0:,.10g}" for name in dict.fromkeys(names)
    ]
    result = "" if won is None else "won" if won else "out of time" if take.is_cut_short else "lost"
    return {
        "number": take.number,
        "result": result,
        "summary": f"{', '.join(scores)} in {episode.length:,} steps",
        "stride": take.stride,
        "opponent": episode.opponent,
    }


def _about(side: Side) -> dict[str, Any]:
    recipe, explainer = side.recipe, side.explainer
    return {
        "name": f"{recipe.certificate.folder}, smoothed"
        if isinstance(recipe, CertifiedRecipe)
        else recipe.source,
        "meaning": explainer.meaning,
        "about": explainer.about,
        "discount": explainer.discount,
        "leftOut": sorted(explainer.left_out),
        "episodes": [_outcome(episode, recipe.spec) for episode in side.episodes],
    }


def _game(spec: EnvSpec) -> dict[str, Any]:
    return {
        "nAgents": spec.n_agents,
        "sides": spec.side_N,
        "discrete": spec.discrete,
        "pixels": spec.pixels,
        "stepsPerSecond": spec.steps_per_second,
    }


def _text(name: str) -> str:
    return (Path(__file__).parent / name).read_text("utf-8")


def _checksum(text: str) -> str:
    """The page's policy lets only this script and this style run."""
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def as_html(sides: Sequence[Side], notes: Sequence[str]) -> bytes:
    """Users' text enters only through the template, which escapes it, and as JSON that becomes text nodes."""
    import jinja2  # slow to load

    takes = [[_packed(episode.kept[0]) for episode in side.episodes] for side in sides]
    if (size := sum(len(take) for of_side in takes for take in of_side)) > MAX_PAGE_BYTES:
        raise UserError(
            f"the page would take {size / 2**20:,.0f} MiB, over the limit of {MAX_PAGE_BYTES // 2**20}; "
            "lower --show or --max-episode-steps"
        )
    script, style = "".join(_text(f"script/{name}.js") for name in _SCRIPT), _text("page.css")
    spec = sides[0].recipe.spec
    page = jinja2.Template(_text("page.html"), autoescape=True, trim_blocks=True).render(
        title=spec.title,
        notes=notes,
        version=__version__,
        data={"game": _game(spec), "policies": list(map(_about, sides))},
        takes=takes,
        script=script,
        style=style,
        script_hash=_checksum(script),
        style_hash=_checksum(style),
    )
    return page.encode(errors="backslashreplace")  # a folder's name need not be valid UTF-8
