"""A file's episodes, each checked against the game: as `record` lays them out, or as PyMARL's batches do."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Flags, Floats
from parl_apps.errors import UserError
from parl_apps.replay.dataset.arrays import Arrays, Rows
from parl_apps.runs.migrations import current_recorded_game

MAX_EPISODES = 10_000_000
_MAX_INFO_BYTES = 2**22
_KINDS = {"numbers": "fiub", "whole numbers": "iu"}


@dataclass(frozen=True)
class StoredEpisode:
    """`T` is one more than `L`, its steps: what was seen after the last action is there too."""

    obs_TNO: Floats
    state_TS: Floats
    mask_TNA: Flags
    action_LN: Array
    reward_LV: Floats
    """The team's, or each agent's."""
    terminated: bool


@dataclass(frozen=True)
class Episodes:
    """What the file's headers promise, and the episodes, which are read only as they are asked for."""

    count: int
    least_steps: int
    observations: Rows
    each: Iterator[StoredEpisode]


def recorded_game(arrays: Arrays) -> dict[str, Any] | None:
    """The game's settings, `env` among them. Only our own recordings name theirs."""
    if "format_version" not in arrays.names:
        return None
    version, info = arrays["format_version"], arrays["info"]
    for rows, kind in ((version, "i"), (info, "U")):
        if rows.shape or rows.dtype.kind != kind:
            raise rows.fault("is not the single value that `record` writes")
        rows.check_size(1, _MAX_INFO_BYTES)
    number = version.take(1).item()
    try:
        said = json.loads(info.take(1).item())
        return current_recorded_game(said["game_settings"], number, arrays.path) | {"env": str(said["env"])}
    except UserError:
        raise
    except (ValueError, LookupError, TypeError, RecursionError):
        current_recorded_game({}, number, arrays.path)
        raise info.fault("does not name a game as `record` does") from None


def _expect(rows: Rows, spec: EnvSpec, *shape: int, of: str = "numbers") -> Rows:
    """PyMARL gives a single value an axis of its own."""
    if rows.dtype.kind not in _KINDS[of]:
        raise rows.fault(f"holds {rows.dtype.name}, and must hold {of}")
    if rows.shape not in (shape, (*shape, 1)):
        if rows.shape[:1] == shape[:1]:
            mend = f"{spec.name} needs {list(shape)}; give the --env that it was recorded on"
        else:
            mend = f"the episodes need {list(shape)}"
        raise rows.fault(f"has the shape {list(rows.shape)}, where {mend}")
    return rows


def _count(rows: Rows) -> int:
    if not (rows.shape and 0 < rows.shape[0] <= MAX_EPISODES):
        raise rows.fault(f"has the shape {list(rows.shape)}; a dataset holds 1 to {MAX_EPISODES:,} episodes")
    return rows.shape[0]


def _check_length(rows: Rows, episode: int, length: int, spec: EnvSpec, room: int) -> int:
    if not 0 < length <= room:
        raise rows.fault(f"gives episode {episode:,} {length:,} steps, and there can be only 1 to {room:,}")
    if length > spec.max_steps:
        raise rows.fault(
            f"gives episode {episode:,} {length:,} steps, but {spec.name} ends by step {spec.max_steps:,}; "
            "give the --env and the --max-episode-steps that it was recorded with"
        )
    return length


def _numbers(rows: Rows, values: Array, episode: int, *shape: int) -> Floats:
    with np.errstate(over="ignore"):
        floats = values.astype(np.float32, copy=False).reshape(len(values), *shape)
    if not np.isfinite(floats).all():
        raise rows.fault(f"holds NaN or an infinite number in episode {episode:,}; drop that episode")
    return floats


def _flags(rows: Rows, values: Array, episode: int, *shape: int) -> Flags:
    if values.dtype != bool and ((values != 0) & (values != 1)).any():
        raise rows.fault(f"holds a value other than 0 and 1 in episode {episode:,}")
    return values.astype(bool, copy=False).reshape(len(values), *shape)


def _actions(rows: Rows, values: Array, episode: int, mask_TNA: Flags) -> Array:
    action_LN = values.reshape(len(values), -1).astype(np.int64)
    is_allowed_LN = (action_LN[..., None] == np.arange(mask_TNA.shape[2])) & mask_TNA[:-1]
    if not (is_allowed_LN := is_allowed_LN.any(axis=2)).all():
        step, agent = np.argwhere(~is_allowed_LN)[0]
        raise rows.fault(
            f"has agent {agent} take action {action_LN[step, agent]} at step {step} of episode {episode:,}, "
            "where it is not available; only a policy that keeps to the masks can be learned from"
        )
    return action_LN


def _ends(rows: Rows, values: Array, episode: int) -> bool:
    ended_L = _flags(rows, values, episode)
    if ended_L[:-1].any():
        raise rows.fault(f"ends episode {episode:,} before its last step")
    return bool(ended_L[-1])


def _end_to_end(arrays: Arrays, spec: EnvSpec) -> Episodes:
    """A row for each step, and one in the `final_` arrays for each episode."""
    n, count = spec.n_agents, _count(arrays["lengths"])
    lengths = _expect(arrays["lengths"], spec, count, of="whole numbers")
    length_B = lengths.take(count).ravel()
    for episode in (int(length_B.argmin()), int(length_B.argmax())):
        _check_length(lengths, episode, int(length_B[episode]), spec, 2**31)
    n_steps = int(length_B.sum(dtype=np.int64))
    shapes = {"observations": (n, *spec.obs_shape), "state": (spec.state_size,), "masks": (n, spec.n_actions)}
    seen = {name: _expect(arrays[name], spec, n_steps, *shape) for name, shape in shapes.items()}
    final = {name: _expect(arrays[f"final_{name}"], spec, count, *shape) for name, shape in shapes.items()}
    actions = _expect(arrays["actions"], spec, n_steps, n, of="whole numbers")
    rewards = _expect(arrays["rewards"], spec, n_steps, n)
    terminated = _expect(arrays["terminated"], spec, n_steps)

    def with_final(name: str, checked: Any, episode: int, length: int) -> Array:
        parts = (seen[name], length), (final[name], 1)
        return np.concatenate([checked(rows, rows.take(k), episode, *shapes[name]) for rows, k in parts])

    def each() -> Iterator[StoredEpisode]:
        for episode, length in enumerate(map(int, length_B)):
            yield StoredEpisode(
                with_final("observations", _numbers, episode, length),
                with_final("state", _numbers, episode, length),
                mask_TNA := with_final("masks", _flags, episode, length),
                _actions(actions, actions.take(length), episode, mask_TNA),
                _numbers(rewards, rewards.take(length), episode, n),
                _ends(terminated, terminated.take(length), episode),
            )

    return Episodes(count, n_steps, seen["observations"], each())


def _padded(arrays: Arrays, spec: EnvSpec) -> Episodes:
    """`[episodes, time, ...]`. Without `terminated`, only an episode as long as the limit was cut short."""
    n, count = spec.n_agents, _count(obs := arrays["obs"])
    rows = (count, obs.shape[1] if len(obs.shape) > 1 else 0)
    _expect(obs, spec, *rows, n, *spec.obs_shape)
    state = _expect(arrays["state"], spec, *rows, spec.state_size)
    masks = _expect(arrays["avail_actions"], spec, *rows, n, spec.n_actions)
    actions = _expect(arrays["actions"], spec, *rows, n, of="whole numbers")
    reward = _expect(arrays["reward"], spec, *rows)
    terminated = _expect(arrays["terminated"], spec, *rows) if "terminated" in arrays.names else None
    if "length" in arrays.names:
        lengths = _expect(arrays["length"], spec, count, of="whole numbers")
    else:
        lengths = _expect(arrays["filled"], spec, *rows)

    def next_length(episode: int) -> int:
        if lengths.name == "length":
            return int(lengths.take(1).item())
        filled_T = _flags(lengths, lengths.take(1)[0], episode)
        if not filled_T[: filled_T.sum()].all():
            raise lengths.fault(f"has a gap in episode {episode:,}")
        return max(0, int(filled_T.sum()) - 1)

    def each() -> Iterator[StoredEpisode]:
        for episode in range(count):
            length = _check_length(lengths, episode, next_length(episode), spec, rows[1] - 1)
            yield StoredEpisode(
                _numbers(obs, obs.take(1)[0, : length + 1], episode, n, -1),
                _numbers(state, state.take(1)[0, : length + 1], episode, -1),
                mask_TNA := _flags(masks, masks.take(1)[0, : length + 1], episode, n, -1),
                _actions(actions, actions.take(1)[0, :length], episode, mask_TNA),
                _numbers(reward, reward.take(1)[0, :length], episode, 1),
                _ends(terminated, terminated.take(1)[0, :length], episode)
                if terminated
                else length < spec.max_steps,
            )

    return Episodes(count, count, obs, each())


def episodes_in(arrays: Arrays, spec: EnvSpec) -> Episodes:
    return (_padded if "obs" in arrays.names else _end_to_end)(arrays, spec)
