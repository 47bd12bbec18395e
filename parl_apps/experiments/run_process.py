"""One run of many, trained by a process of its own: both that process, and its parent's end of it."""

import logging
import os
import pickle
import sys
import tempfile
from pathlib import Path

from parl_apps.config import trust
from parl_apps.errors import RunError, UserError
from parl_apps.nets.threads import THREADS_VARIABLE
from parl_apps.runs.metrics import METRICS_FILE, read_metrics
from parl_apps.runtime.children import Child, module_command
from parl_apps.runtime.tuning import one_thread_variables

SECONDS_TO_SAVE = 600
_LAST_WORDS_BYTES = 4000


class RunProcess:
    def __init__(self, folder: Path, name: str, orders: bytes) -> None:
        """`orders` are the pickled settings, the options of `resume`, and what the user trusts."""
        self._folder, self._name, self._heard = folder, name, 0
        self._rows: list[dict[str, float]] = []
        self._metrics_bytes = 0
        self._errors = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        with tempfile.TemporaryFile() as given:
            given.write(orders)
            given.seek(0)
            # The schedule gives each run one core.
            variables = {THREADS_VARIABLE: "1", **os.environ, **one_thread_variables()}
            command = module_command(__spec__.name, folder, name)
            self._child = Child(command, stdin=given, stderr=self._errors, env=variables)

    def has_ended(self) -> bool:
        return self._child.poll() is not None

    def rows(self) -> list[dict[str, float]]:
        """Its metrics so far."""
        path = self._folder / METRICS_FILE
        try:
            if (size := path.stat().st_size) != self._metrics_bytes:
                self._metrics_bytes, self._rows = size, read_metrics(self._folder)
        except (OSError, UserError):  # the run itself says what is wrong with its files
            pass
        return self._rows

    def new_words(self) -> str:
        """What it has written to standard error since the last call."""
        size = os.fstat(self._errors.fileno()).st_size
        start, self._heard = self._heard, size
        return os.pread(self._errors.fileno(), size - start, start).decode(errors="replace")

    def failure(self) -> str | None:
        """In one line, once it has ended."""
        if not (code := self._child.returncode):
            return None
        size = os.fstat(self._errors.fileno()).st_size
        tail = os.pread(self._errors.fileno(), _LAST_WORDS_BYTES, max(0, size - _LAST_WORDS_BYTES))
        lines, opening = tail.decode(errors="replace").strip().splitlines(), f"error: {self._name}: "
        if code < 0 or not lines:
            return f"killed by signal {-code}" if code < 0 else f"ended with status {code}"
        return next((line.removeprefix(opening) for line in lines if line.startswith(opening)), lines[-1])

    def ask_to_stop(self) -> None:
        self._child.terminate()

    def close(self) -> None:
        """Waits while it saves."""
        self._child.stop(SECONDS_TO_SAVE)
        self._errors.close()


def main(folder: str, name: str) -> int:
    from parl_apps.report.pictures import add_pictures
    from parl_apps.training.launch import Launch
    from parl_apps.training.resume import resume

    logging.basicConfig(format=f"warning: {name.replace('%', '%%')}: %(message)s")
    try:
        # The settings come along only for the sake of any user's code that they name.
        _, options, trusted = pickle.load(sys.stdin.buffer)
        trust.inherit(*trusted)
        launch = Launch(options.pop("cluster", None), options.pop("key_file", None))
        add_pictures(resume(folder, launch=launch, **options))
    except (UserError, RunError, OSError) as error:
        print(f"error: {name}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
