"""VisualDL on loopback, behind a token and with telemetry off, for as long as its caller lives."""

import os
import secrets
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from parl_apps.errors import UserError
from parl_apps.runs import board_server
from parl_apps.runs.folder import logs_root
from parl_apps.runtime.children import Child, module_command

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
    """Serve VisualDL on a folder of runs, for the length of a `with` block.

    Yields the address at once: the socket is opened here, and early visitors wait on it.
    """
    token = secrets.token_hex(16)
    with _listen(port) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/{token}"
        server = Child(
            module_command(board_server.__name__, listener.fileno(), folder),
            env={**os.environ, board_server.TOKEN_VARIABLE: token},  # other users can read arguments
            pass_fds=[listener.fileno()],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    with server:
        yield address
