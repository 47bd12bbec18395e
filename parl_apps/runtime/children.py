"""Child processes that end with their parent, however the parent ends."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# Reads a pipe that only the parent holds, so it wakes when the parent closes it or dies. Unlike
# PR_SET_PDEATHSIG, this reaches grandchildren and does not depend on the thread that started the child.
_GUARD = 'read -r _; kill -TERM "-$0" && sleep 1 && kill -KILL "-$0"'


def module_command(module: str, *arguments: object) -> list[str]:
    """As `python -m`, but on this process's import path.

    `-m` would put the working directory first, and that may be a stranger's run with a `numpy.py` in it.
    """
    path = [str(Path(entry).absolute()) for entry in sys.path]
    run = "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
    code = f"import sys; sys.path[:] = {path!a}; import runpy; {run}"
    return [sys.executable, "-c", code, module, *map(str, arguments)]


class Child(subprocess.Popen):
    """A `Popen` in a session of its own, so the terminal's Ctrl-C does not reach it.

    It and all that it starts end when `stop` is called, a `with` block is left, or this process dies.
    """

    def __init__(self, command: Sequence[str | os.PathLike[str]], **options: Any) -> None:
        options.setdefault("stdin", subprocess.DEVNULL)
        super().__init__(command, start_new_session=True, **options)
        self._stopped = False
        self._changing_guard = threading.Lock()
        self._guard = self._start_guard()
        threading.Thread(target=self._keep_guarded, name="guard", daemon=True).start()

    def _keep_guarded(self) -> None:
        """A guard can be killed like any other process."""
        while True:
            self._guard.wait()
            with self._changing_guard:
                if self._stopped:
                    return
                self._guard.communicate()
                self._guard = self._start_guard()

    def _start_guard(self) -> subprocess.Popen:
        return subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, str(self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def stop(self, grace_seconds: float = 1.0) -> None:
        """Ask the child's process group to end, and kill what is left after `grace_seconds`."""
        if self._stopped:
            return
        self._signal_group(signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(grace_seconds)
        self._signal_group(signal.SIGKILL)
        self.wait()
        with self._changing_guard:
            self._stopped = True
            self._guard.kill()
            self._guard.communicate()

    def _signal_group(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def __exit__(self, *exception: Any) -> None:
        self.stop()
        super().__exit__(*exception)
