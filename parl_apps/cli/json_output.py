"""`--json`: standard output holds one valid JSON object, whatever a game or a library prints."""

import json
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

_STDOUT, _STDERR = 1, 2
_results: list[str] = []


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(result: Any) -> None:
    """Inside `only_json`. JSON has no NaN or infinity, so those become null."""
    _results.append(json.dumps(_finite(result), allow_nan=False))


@contextmanager
def only_json(*, whole_process: bool) -> Iterator[None]:
    """All else goes to standard error. In a whole process so does what C code prints, even at exit."""
    real_stdout = os.dup(_STDOUT) if whole_process else None
    if whole_process:
        os.dup2(_STDERR, _STDOUT)
    _results.clear()
    with redirect_stdout(sys.stderr):
        yield
    if real_stdout is not None:
        sys.stdout.flush()
        os.dup2(real_stdout, _STDOUT)
    for result in _results:
        print(result, flush=True)
    if whole_process:
        os.dup2(_STDERR, _STDOUT)
