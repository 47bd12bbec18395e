"""One slot's StarCraft II, as seen from our side of its host process."""

import contextlib
import logging
import multiprocessing
import os
import tempfile
import threading
import uuid
from pathlib import Path
from typing import Any

from parl_apps.envs.adapters.logs import last_words
from parl_apps.envs.adapters.slots import Outcome
from parl_apps.envs.adapters.starcraft import host
from parl_apps.envs.adapters.starcraft.install import game_folder
from parl_apps.envs.contract import Array
from parl_apps.errors import RunError
from parl_apps.runtime.children import Child, module_command

LAUNCH_SECONDS, STEP_SECONDS = 420.0, 380.0
"""PySC2 4.0 waits 360 s for the game to start or to answer, and knows better than we do what went wrong."""
_log = logging.getLogger(__name__)


class _LostError(Exception):
    """The host died or fell silent."""


class _Host:
    def __init__(self) -> None:
        self._closing = threading.Lock()
        self.busy = False
        with contextlib.ExitStack() as opened:
            folder = opened.enter_context(tempfile.TemporaryDirectory(prefix="starcraft-"))
            self._log = Path(folder, "game.log")
            # A stopped game cannot remove its temporary files, so they go where we can.
            settings = {
                "TMPDIR": folder,
                "SC2PATH": str(game_folder()),
            }
            self._connection, theirs = multiprocessing.Pipe()
            with theirs, self._log.open("ab") as log:
                command = module_command(host.__name__, theirs.fileno())
                process = Child(
                    command, pass_fds=[theirs.fileno()], env=os.environ | settings, stdout=log, stderr=log
                )
            opened.enter_context(process)
            self._opened = opened.pop_all()

    def call(self, seconds: float, *request: Any) -> Any:
        self.busy = True
        try:
            self._connection.send(request)
            if not self._connection.poll(seconds):
                raise _LostError(f"was silent for {seconds:g} s{last_words(self._log)}")
            error, result = self._connection.recv()
        except (EOFError, OSError):
            raise _LostError(f"died{last_words(self._log)}") from None
        self.busy = False
        if error:
            raise RunError(f"StarCraft II failed: {error}{last_words(self._log)}")
        return result

    def close(self) -> None:
        with self._closing:
            self._opened.close()


class StarCraftGame:
    """After a crash the next reset starts afresh, since SMAC's own restart can spoil its reward scale."""

    def __init__(self, scenario: host.Scenario, max_steps: int, replay_folder: Path | None) -> None:
        self._scenario, self._max_steps, self._replay_folder = scenario, max_steps, replay_folder
        self._host: _Host | None = None
        self._opening: Outcome | None = None
        self._finished_a_battle = False
        self._has_run = False

    def _launch(self, seed: int) -> None:
        self._stop()
        self._host = _Host()
        options: dict[str, Any] = {"seed": seed % 2**31}
        if self._replay_folder:
            # SMAC names a replay by the second, in which two slots may both save.
            prefix = f"{self._scenario.options['map_name']}_{uuid.uuid4().hex[:6]}"
            options |= {"replay_dir": str(self._replay_folder), "replay_prefix": prefix}
        self._host.call(LAUNCH_SECONDS, "open", self._scenario, self._max_steps, options)

    def reset(self, seed: int) -> Outcome:
        """The game takes a seed only at launch."""
        if self._opening is not None:  # Two resets in a row are reported to halve a policy's win rate.
            return self._opening
        try:
            if not self._finished_a_battle:
                self._launch(seed)
            outcome = self._play(LAUNCH_SECONDS, "reset")
        except (_LostError, RunError) as error:
            self._stop()
            if not self._has_run:
                raise RunError(f"cannot start a battle: {error}") from None
            _log.warning("cannot start a battle: %s", error)  # It ran before, so this is one more crash.
            return Outcome(crashed=True)
        self._has_run = True
        self._opening = None if outcome.crashed else outcome
        return outcome

    def step(self, action_N: Array) -> Outcome:
        self._opening = None
        outcome = self._play(STEP_SECONDS, "step", action_N.tolist())
        self._finished_a_battle |= outcome.terminated or outcome.truncated
        return outcome

    def _play(self, seconds: float, *request: Any) -> Outcome:
        assert self._host is not None
        try:
            outcome: Outcome = self._host.call(seconds, *request)
        except _LostError as error:
            if self._host is not None:  # Otherwise it was closed on purpose.
                _log.warning("StarCraft II %s", error)
            outcome = Outcome(crashed=True)
        if outcome.crashed:
            self._stop()
        return outcome

    def _stop(self) -> None:
        running, self._host = self._host, None
        self._opening, self._finished_a_battle = None, False
        if running is not None:
            running.close()

    def close(self) -> None:
        try:
            if self._replay_folder and self._finished_a_battle and self._host and not self._host.busy:
                self._host.call(STEP_SECONDS, "save_replay")
                _log.info("Saved a StarCraft II replay in %s", self._replay_folder)
        except (_LostError, RunError) as error:
            _log.warning("the replay was not saved: %s", error)
        finally:
            self._stop()
