"""A dataset, one file or a folder of parts: checked and measured before a run, then handed over as rounds."""

import hashlib
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec
from parl_apps.envs.settings import DataFacts
from parl_apps.errors import UserError
from parl_apps.replay.dataset.arrays import open_arrays
from parl_apps.replay.dataset.layouts import MAX_EPISODES, StoredEpisode, episodes_in, recorded_game
from parl_apps.replay.trajectory import Trajectory
from parl_apps.runtime.memory import addressable_bytes, available_bytes, describe_bytes

_ONE = np.float32(1).view(np.uint32)
_measured: dict[tuple[str, str], DataFacts] = {}
"""By checksum and game, since a sweep plans many runs on each dataset."""


def _unlike_0_and_1(values: Array) -> int:
    bits = values.astype(np.float32, copy=False).view(np.uint32)
    return int(np.count_nonzero(bits) - np.count_nonzero(bits == _ONE))


class Dataset:
    def __init__(self, name: str) -> None:
        self.path = path = Path(name).expanduser().absolute()
        self._files = [path] if path.is_file() else self._parts()

    def _parts(self) -> list[Path]:
        if not self.path.is_dir():
            raise UserError(f"--dataset {self.path} is no file or folder; `record` writes a dataset")
        names = {file.name for file in self.path.iterdir() if re.fullmatch(r"part_\d+\.h5", file.name)}
        parts = [self.path / f"part_{number}.h5" for number in range(max(1, len(names)))]
        if missing := [part.name for part in parts if not part.is_file()]:
            raise UserError(f"--dataset {self.path} lacks {missing[0]}; give a file, or a folder of parts")
        return parts

    def game(self) -> dict[str, Any] | None:
        with open_arrays(self._files[0]) as arrays:
            return recorded_game(arrays)

    def sha256(self) -> str:
        """Of its files' bytes, one after another."""
        digest = hashlib.sha256()
        for path in self._files:
            try:
                with path.open("rb") as file:
                    while block := file.read(2**20):
                        digest.update(block)
            except OSError as error:
                raise UserError(f"cannot read {path}: {error.strerror}") from None
        return digest.hexdigest()

    def measured(self, spec: EnvSpec) -> DataFacts:
        """Reads and checks every episode, and keeps none."""
        if (key := (self.sha256(), repr(spec))) not in _measured:
            _measured[key] = self._measure(spec, key[0])
        return _measured[key]

    def _measure(self, spec: EnvSpec, sha256: str) -> DataFacts:
        n = spec.n_agents
        width = n * (spec.obs_shape[0] + spec.n_actions + 1) + spec.state_size + 1
        flag_bytes, room = 8 * -(-width // 32), min(available_bytes(), addressable_bytes())
        n_episodes = n_steps = n_bytes = 0
        total_return = 0.0
        for path in self._files:
            with open_arrays(path) as arrays:
                episodes = episodes_in(arrays, spec)
                if (n_episodes := n_episodes + episodes.count) > MAX_EPISODES:
                    raise UserError(f"{self.path} holds more than the limit of {MAX_EPISODES:,} episodes")
                least_bytes = n_bytes + episodes.least_steps * flag_bytes
                for episode in episodes.each if least_bytes <= room else ():
                    n_steps += len(episode.action_LN)
                    total_return += float(episode.reward_LV.mean(axis=1).sum(dtype=float))
                    n_values = _unlike_0_and_1(episode.obs_TNO) + _unlike_0_and_1(episode.state_TS)
                    n_bytes += 4 * n_values + len(episode.obs_TNO) * (flag_bytes + 4 * (n + 1))
                    if n_bytes > room:
                        break
                if max(least_bytes, n_bytes) > room:
                    raise episodes.observations.fault(
                        f"is too large: packed, the episodes take more than the {describe_bytes(room)} of "
                        "memory that is available; learn from fewer"
                    )
        return DataFacts(
            sha256=sha256,
            episodes=n_episodes,
            steps=n_steps,
            mean_return=round(total_return / n_episodes, 6),
            packed_bytes=n_bytes,
        )

    def _episodes(self, spec: EnvSpec) -> Iterator[StoredEpisode]:
        for path in self._files:
            with open_arrays(path) as arrays:
                yield from episodes_in(arrays, spec).each

    def rounds(self, spec: EnvSpec, n_slots: int) -> Iterator[Trajectory]:
        episodes = self._episodes(spec)
        while some := list(islice(episodes, n_slots)):
            yield _as_round(some, n_slots)


def _as_round(episodes: list[StoredEpisode], n_slots: int) -> Trajectory:
    """An episode a slot. After its end come rows that open and close at once, which hold nothing."""
    first, n_rows = episodes[0], max(len(episode.obs_TNO) for episode in episodes)

    def blank(like: Array) -> Array:
        return np.zeros((n_rows, n_slots, *like.shape[1:]), like.dtype)

    flags = (np.ones((n_rows, n_slots), bool) for _ in range(3))
    seen = map(blank, (first.obs_TNO, first.state_TS, first.mask_TNA, first.action_LN))
    rows = Trajectory(*seen, blank(first.action_LN).astype(np.float32), *flags)  # type: ignore[call-arg, arg-type]
    for slot, episode in enumerate(episodes):
        end = len(episode.action_LN)
        rows.obs_TENO[: end + 1, slot], rows.state_TES[: end + 1, slot] = episode.obs_TNO, episode.state_TS
        rows.mask_TENA[: end + 1, slot] = episode.mask_TNA
        rows.action_TEN[:end, slot], rows.reward_TEN[:end, slot] = episode.action_LN, episode.reward_LV
        rows.opening_TE[1 : end + 1, slot] = rows.closing_TE[:end, slot] = False
        rows.terminated_TE[:end, slot], rows.terminated_TE[end, slot] = False, episode.terminated
    return rows
