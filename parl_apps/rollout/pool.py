"""A pool of actors that serve requests, in this process or on xparl. See `open_pool`."""

import io
import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from traceback import format_exc
from typing import Any, Protocol

import cloudpickle
import numpy as np

from parl_apps.envs.contract import Array
from parl_apps.envs.faults import GameError
from parl_apps.errors import UserError
from parl_apps.rollout.pool_faults import Faults
from parl_apps.runtime.memory import available_bytes, describe_bytes

MAX_LOCAL_ACTORS = 128
ACTOR_BYTES = 4e8
"""Of an idle one, which has loaded Paddle."""
Factory = Callable[[], Callable[[Any], Any]]
"""Builds a worker: `worker(request) -> result`, with an optional `close()`. It must be picklable."""


class Pool(Protocol):
    size: int

    def submit(self, requests: Sequence[Any]) -> None:
        """Give request `i` to actor `i`, and return at once. The requests are copied."""

    def gather(self) -> list[Any]:
        """Wait for the results of the oldest `submit` not yet gathered, in the order of its requests."""

    def close(self) -> None: ...


def _check_they_fit_here(actors: int) -> None:
    mend = "lower --actors, or spread them over machines with --cluster"
    if actors > MAX_LOCAL_ACTORS:
        raise UserError(f"--actors {actors:,} is over the limit of {MAX_LOCAL_ACTORS} on one machine; {mend}")
    if actors > 1 and (needed := actors * ACTOR_BYTES) > (available := available_bytes()):
        raise UserError(
            f"{actors} actors need {describe_bytes(needed)} of memory, but {describe_bytes(available)} "
            f"is available; {mend}"
        )


def check_cluster(actors: int, cluster: str | None, key_file: str | Path | None) -> int | None:
    """Raises what `open_pool` would of a lasting cluster, starting nothing. Returns its free slots."""
    if not cluster:
        _check_they_fit_here(actors)
        return None
    if not actors:
        raise UserError("--actors 0 plays in this process, so --cluster would go unused; drop one of them")
    from parl_apps.runtime.cluster.sources import LastingCluster  # imports ZeroMQ

    return LastingCluster(cluster, key_file, actors).free_slots


@contextmanager
def open_pool(
    factory: Factory, actors: int, cluster: str | None = None, key_file: str | Path | None = None
) -> Iterator[Pool]:
    """`actors` workers on xparl, or one in this process if that is 0. They are built in the background.

    Without `cluster` (HOST:PORT) the pool starts a cluster of its own. A request must carry all that its
    result depends on, because after a fault it is done again by another worker. `gather` raises a worker's
    `UserError` or `GameError` as it is, and a `RunError` when a fault repeats or the cluster is lost.
    """
    pool: Pool
    if not (cluster and actors):
        check_cluster(actors, cluster, key_file)
    if actors:
        from parl_apps.rollout.pool_xparl import XparlPool  # imports PARL

        pool = XparlPool(factory, actors, cluster, key_file)
    else:
        pool = _InProcessPool(factory)
    with closing(pool):
        yield pool


class _Parcel(cloudpickle.Pickler):
    """A value as it would be sent. Arrays of numbers are only copied, since pickling small ones is slow."""

    def __init__(self, value: Any) -> None:
        self._file, self._arrays = io.BytesIO(), list[Array]()
        super().__init__(self._file)
        self.dump(value)

    def persistent_id(self, value: Any) -> int | None:
        if type(value) is not np.ndarray or value.dtype.hasobject:
            return None
        self._arrays.append(value.copy("A"))
        return len(self._arrays) - 1

    def opened(self) -> Any:
        """A copy of its own each time."""
        return _Opener(self._file.getvalue(), self._arrays).load()


class _Opener(pickle.Unpickler):
    def __init__(self, pickled: bytes, arrays: list[Array]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._arrays = arrays

    def persistent_load(self, place: int) -> Array:
        return self._arrays[place].copy("A")


class _InProcessPool:
    """Copies requests and results as the network would, so that both kinds of pool give the same run."""

    size = 1

    def __init__(self, factory: Factory) -> None:
        self._factory = factory
        self._worker: Any = None
        self._rounds: deque[list[_Parcel]] = deque()

    def submit(self, requests: Sequence[Any]) -> None:
        self._rounds.append([_Parcel(request) for request in requests])

    def gather(self) -> list[Any]:
        results = [self._serve(request) for request in self._rounds[0]]
        self._rounds.popleft()
        return results

    def _serve(self, request: _Parcel) -> Any:
        faults = Faults()
        while True:
            try:
                if self._worker is None:
                    self._worker = self._factory()
                return _Parcel(self._worker(request.opened())).opened()
            except (UserError, GameError):
                raise
            except (Exception, SystemExit):
                traceback = format_exc().rstrip()
            self.close()
            faults.raised(0, traceback)

    def close(self) -> None:
        worker, self._worker = self._worker, None
        with suppress(Exception):  # a game that has crashed often cannot be closed either
            worker.close()
