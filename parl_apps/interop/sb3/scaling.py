"""VecNormalize, which scales observations by statistics that are saved apart from the zip."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array
from parl_apps.errors import UserError
from parl_apps.interop import pickles
from parl_apps.interop.sb3.archive import Space, by_key, unquoted
from parl_apps.interop.weights.contract import NO_SCALING, FileSettings, Unsaid
from parl_apps.interop.weights.file import check_size

_CLASS = "stable_baselines3.common.vec_env.vec_normalize.VecNormalize"
_TIME_STEPS = (0.01, 0.02, 0.05, 0.1, 1)
_ROUNDING = 2e-7


@dataclass(frozen=True)
class Statistics:
    path: Path
    mean_and_spread: dict[str, tuple[Array, Array]]
    """Of each part that is scaled."""
    limit: float
    last_seen: dict[str, Array]
    """The last observation before it was saved, unscaled."""

    def gave(self, last_obs: dict[str, Array]) -> bool:
        """Whether it was saved at the same step of the same run as the zip that ends on `last_obs`."""
        if {key: obs.shape for key, obs in self.last_seen.items()} != {
            key: obs.shape for key, obs in last_obs.items()
        }:
            return False
        scaled = self.last_seen | {
            key: ((self.last_seen[key] - mean) / spread).clip(-self.limit, self.limit)
            for key, (mean, spread) in self.mean_and_spread.items()
        }
        return all(np.allclose(scaled[key], obs, rtol=1e-6, atol=1e-7) for key, obs in last_obs.items())


def _observation(value: Any) -> dict[str, Array]:
    return {key: pickles.numbers(part) for key, part in by_key(value).items()}


def read_statistics(path: Path) -> Statistics:
    try:
        check_size([path.stat().st_size])
        wrapper, _ = pickles.load(io.BytesIO(path.read_bytes()))
        if wrapper.callee != _CLASS:
            raise ValueError(wrapper.callee)
        state, mean_and_spread = wrapper.state, {}
        for key, moments in by_key(state["obs_rms"] if state["norm_obs"] else {}).items():
            mean, variance = (pickles.numbers(moments.state[name]) for name in ("mean", "var"))
            mean_and_spread[key] = mean, np.sqrt(variance + pickles.numbers(state["epsilon"]))
        limit = float(pickles.numbers(state["clip_obs"]))
        return Statistics(path, mean_and_spread, limit, _observation(state["old_obs"]))
    except OSError as error:
        raise UserError(f"cannot read --vec-normalize {path}: {error.strerror}") from None
    except Exception:  # A pickle of anything else may fail in any way.
        raise UserError(f"--vec-normalize {path} is not a whole file from VecNormalize.save") from None


def _saved_with(path: Path, last_obs: dict[str, Array]) -> Statistics | None:
    """Beside the zip, or a folder further down, where RL Baselines3 Zoo keeps it."""
    for other in sorted([*path.parent.glob("*.pkl"), *path.parent.glob("*/vecnormalize.pkl")]):
        try:
            if "norm" in other.name.lower() and (statistics := read_statistics(other)).gave(last_obs):
                return statistics
        except UserError:
            continue
    return None


def _is_outside(obs: Array, space: Space) -> bool:
    return space.bounds is not None and bool(((obs < space.bounds[0]) | (obs > space.bounds[1])).any())


def _is_raw(last: Array, original: Array, space: Space) -> bool:
    """Whether `last` bears an exact mark that scaling it from `original` would have removed.

    An off-policy zip holds the pair with or without VecNormalize. Without, they are two steps in a row.
    """
    if space.bounds is None or last.dtype.kind != "f":
        return True
    if last.dtype != original.dtype:
        return False
    last, original = (obs.astype(np.float64).ravel() for obs in (last, original))
    moves = np.outer(_TIME_STEPS, [original[1:], last[1:]]).reshape(2 * len(_TIME_STEPS), len(last) - 1)
    misses = np.abs((last - original)[:-1] - moves) / (np.abs(last[:-1]) + np.abs(moves) + 1e-30)
    marks = (
        ((last == original) & (last != 0)).any(),  # a value that stood still
        np.isin(last, (-1, 0, 1)).all(),  # flags
        (np.abs(last) > 50).any(),  # far more than a standard score
        (np.abs(np.hypot(last[:-1], last[1:]) - 1) < _ROUNDING).any(),  # an angle's cosine and sine
        (misses[moves != 0] < _ROUNDING).any(),  # a place that moved by the speed that follows it
    )
    return any(marks)


def statistics_for(
    path: Path, settings: dict[str, Any], spaces: dict[str, Space], told: FileSettings
) -> Statistics | None:
    """None if the policy reads raw observations."""
    if (named := told.vec_normalize) is not None:
        return None if named.lower() == NO_SCALING else read_statistics(Path(named).expanduser())
    if not settings.get("_last_original_obs"):
        return None
    is_sure = "buffer_size" not in settings  # Only off-policy algorithms keep that without VecNormalize.
    if settings.get("_last_obs"):
        last, original = (
            _observation(unquoted(settings[key])) for key in ("_last_obs", "_last_original_obs")
        )
        if statistics := _saved_with(path, last):
            return statistics
        if any(_is_outside(last[key], space) for key, space in spaces.items()):
            is_sure = True
        elif all(_is_raw(last[key], original[key], space) for key, space in spaces.items()):
            return None
    if told.dqn_type and not is_sure:  # CROP's networks read raw observations.
        return None
    raise Unsaid(
        f"it {'was' if is_sure else 'does not show whether it was'} trained under VecNormalize, whose"
        " statistics are not in the zip; give --vec-normalize FILE, as VecNormalize.save wrote it, or"
        f" --vec-normalize {NO_SCALING} if observations were not scaled"
    )
