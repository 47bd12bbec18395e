"""VisualDL on loopback, with telemetry off, for as long as its caller lives."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from parl_apps.errors import UserError
from parl_apps.runs.folder import logs_root
from parl_apps.runtime.children import Child

USUAL_PORT = 8040


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", USUAL_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is not None:
            raise UserError(f"cannot listen on port {port} ({error}); choose another --port") from None
        return socket.create_server(("127.0.0.1", 0))


def with_its_neighbours(run: Path) -> Path:
    """What to show for a run: all of `logs/` if it lies there, so that runs can be compared."""
    return logs_root() if run.resolve().is_relative_to(logs_root().resolve()) else run


@contextmanager
def serve_board(folder: str | Path, port: int | None = None) -> Iterator[str]:
    """Yields the address at once: the socket is opened here, and early visitors wait on it."""
    with _listen(port) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = Child(
            [sys.executable, "-m", "parl_apps.runs.board_server", str(listener.fileno()), str(folder)],
            pass_fds=[listener.fileno()],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    with server:
        yield address
