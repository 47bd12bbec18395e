"""`--json`: standard output holds one valid JSON object, whatever a game or a library prints."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

_STDOUT, _STDERR = 1, 2
_results: list[str] = []


def print_json(result: Any) -> None:
    """Inside `only_json`. JSON has no NaN or infinity, so those become null."""
    _results.append(json.dumps(json.loads(json.dumps(result), parse_constant=lambda name: None)))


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
