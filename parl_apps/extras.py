"""Videos, plots and the board, which the scores must not depend on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from parl_apps.errors import RunError, UserError

_log = logging.getLogger(__name__)


@contextmanager
def extra(name: str) -> Iterator[None]:
    """If the block fails, in any way but a request to stop, a note says so and the work goes on."""
    try:
        yield
    except (UserError, RunError) as error:
        _log.warning("no %s: %s", name, error)
    except (Exception, SystemExit) as error:
        _log.warning("no %s: %s: %s", name, type(error).__name__, " ".join(str(error).split()))
