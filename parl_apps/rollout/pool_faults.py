"""When a fault is worth another try, and when it stops the run."""

import logging
from collections.abc import Callable
from typing import Any

from parl_apps.envs.faults import GameError, SidesError
from parl_apps.errors import RunError

MAX_ERRORS = 3
MAX_LOSSES = 5
"""More than for errors: a loss is usually the machine's doing, and says less about the request."""

_log = logging.getLogger("parl_apps.rollout.pool")


class Relay:
    """A worker whose game's error comes back as a result, so that it keeps its kind and is not retried."""

    def __init__(self, factory: Callable[[], Any]) -> None:
        self._worker = factory()

    def __call__(self, request: Any) -> Any:
        try:
            return self._worker(request)
        except (GameError, SidesError) as error:
            return type(error)(str(error))

    def close(self) -> None:
        getattr(self._worker, "close", lambda: None)()


def without_game_errors(results: list[Any]) -> list[Any]:
    for result in results:
        if isinstance(result, (GameError, SidesError)):
            raise result
    return results


class Faults:
    """Counts one actor's faults since it last gave a result. Each is a warning; too many, a `RunError`."""

    def __init__(self) -> None:
        self._errors = self._losses = 0

    def raised(self, actor: int, traceback: str) -> None:
        self._errors += 1
        if self._errors >= MAX_ERRORS:
            raise RunError(f"actor {actor} failed {MAX_ERRORS} times in a row. Its last error:\n{traceback}")
        _log.warning("actor %d failed (%s); its work is done again", actor, traceback.splitlines()[-1])

    def lost(self, actor: int, last_words: Callable[[], str]) -> None:
        self._losses += 1
        if self._losses >= MAX_LOSSES:
            raise RunError(f"actor {actor} was lost {MAX_LOSSES} times in a row. {last_words()}")
        _log.warning("actor %d was lost (killed, hung or cut off); its work is done again", actor)
