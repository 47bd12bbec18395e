"""A running Unity player, and the gRPC server that it calls.

The player always has one call open. Our command is the reply to it, and the result is its next call.
"""

import contextlib
import os
import queue
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import grpc

from parl_apps.envs.adapters.logs import last_words
from parl_apps.envs.adapters.unity import wire
from parl_apps.errors import RunError, UserError
from parl_apps.runtime.children import Child

API4_SERVICE = "communicator_objects.UnityToExternal"
CURRENT_SERVICE = "communicator_objects.UnityToExternalProto"
START_SECONDS, REPLY_SECONDS, QUIT_SECONDS = 60.0, 30.0, 2.0
_POLL_SECONDS = 0.1


def find_executable(path: Path) -> Path:
    """The program itself, given it, its name without the ending, its folder or its macOS bundle."""
    candidates = [path, *(Path(f"{path}{ending}") for ending in (".x86_64", ".x86"))]
    for folder in (path, Path(f"{path}.app")):
        for pattern in ("*.x86_64", "*.x86", "Contents/MacOS/*"):
            candidates += sorted(folder.glob(pattern))
    executable = next((candidate for candidate in candidates if candidate.is_file()), None)
    if executable is None:
        raise UserError(f"there is no Unity build at {path}; give its program, such as Tennis.x86_64")
    if executable.suffix.lower() == ".zip":
        raise UserError(f"{executable} is an archive; unzip it and give the program inside")
    if not os.access(executable, os.X_OK):
        raise UserError(f"{executable} is not executable; if it is the build's program, run chmod +x on it")
    return executable


def _has_ipv6_loopback() -> bool:
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


class Player:
    """Both protocols are served, and the one that the player calls tells which kind of build it is."""

    def __init__(self, executable: Path, no_graphics: bool) -> None:
        self.executable = executable
        self.service = ""
        self._no_graphics = no_graphics
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._closing = threading.Lock()
        with contextlib.ExitStack() as opened:
            # Old builds write a log into their working directory, whatever they are told.
            folder = Path(opened.enter_context(tempfile.TemporaryDirectory(prefix="unity-")))
            self._log = folder / "player.log"
            self.port = self._listen(opened)
            self._process = opened.enter_context(self._launch(folder))
            opened.callback(self._ask_to_quit)
            self._opened = opened.pop_all()

    def _listen(self, opened: contextlib.ExitStack) -> int:
        handlers = [
            grpc.method_handlers_generic_handler(
                service, {"Exchange": grpc.unary_unary_rpc_method_handler(partial(self._answer, service))}
            )
            for service in (API4_SERVICE, CURRENT_SERVICE)
        ]
        threads = opened.enter_context(ThreadPoolExecutor(1))
        server = grpc.server(threads, handlers, options=[("grpc.so_reuseport", 0)])
        port = int(server.add_insecure_port("127.0.0.1:0"))
        if _has_ipv6_loopback():  # The player dials "localhost", which may mean either address.
            with contextlib.suppress(RuntimeError):
                server.add_insecure_port(f"[::1]:{port}")
        server.start()
        opened.callback(lambda: server.stop(grace=None).wait())
        return port

    def _launch(self, folder: Path) -> Child:
        # Each kind of build ignores the other's port flag.
        flags = ["--port", str(self.port), "--mlagents-port", str(self.port), "-logFile", str(self._log)]
        if self._no_graphics:
            flags = ["-nographics", "-batchmode", *flags]
        environment = os.environ | {"no_grpc_proxy": "localhost,127.0.0.1"}
        with self._log.open("ab") as log:
            try:
                return Child([self.executable, *flags], cwd=folder, env=environment, stdout=log, stderr=log)
            except OSError as error:
                raise UserError(
                    f"cannot run {self.executable}: {error.strerror}; is it a build for this system?"
                ) from None

    def _answer(self, service: str, request: bytes, context: grpc.ServicerContext) -> bytes:
        self.service = service
        self._requests.put(request)
        while context.is_active():
            with contextlib.suppress(queue.Empty):
                return self._replies.get(timeout=_POLL_SECONDS)
        return wire.QUIT

    def greeting(self) -> bytes:
        advice = "is it an ML-Agents build?"
        if not self._no_graphics:
            advice += " With no screen, pass --no-graphics"
        return self._next_request(START_SECONDS, f" before it connected; {advice}")

    def exchange(self, reply: bytes) -> bytes:
        self._replies.put(reply)
        return self._next_request(REPLY_SECONDS, "")

    def _next_request(self, seconds: float, detail: str) -> bytes:
        deadline = time.monotonic() + seconds
        while True:
            try:
                request = self._requests.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if (status := self._process.poll()) is not None:
                    raise self.failure(f"exited with status {status}{detail}") from None
                if time.monotonic() > deadline:
                    raise self.failure(f"was silent for {seconds:g} s{detail}") from None
            else:
                if wire.is_leaving(request):
                    raise self.failure("quit")
                return request

    def failure(self, what: str) -> RunError:
        return RunError(f"the Unity player {self.executable} {what}{last_words(self._log)}")

    def mismatch(self, version: str) -> UserError:
        return UserError(
            f"{self.executable} speaks ML-Agents protocol {version!r}; only API-4 (the Udacity builds) and"
            " 1.x (Release 1 onward) are supported, so build it again with a current ML-Agents"
        )

    def unfit(self, reason: str) -> UserError:
        return UserError(
            f"{self.executable} {reason}; only builds whose agents are alike, with vector observations and"
            " continuous actions, are supported"
        )

    def _ask_to_quit(self) -> None:
        if self.service:
            self._replies.put(wire.QUIT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(QUIT_SECONDS)

    def close(self) -> None:
        with self._closing:
            self._opened.close()
