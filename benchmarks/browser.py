"""Headless Chromium, driven over its DevTools pipe, for the viewer's tests and its benchmark."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
_FLAGS = (
    "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run "
    "--disable-background-networking --disable-component-update --disable-sync"
)
_SECONDS_TO_ANSWER = 120
_SHOWN = """new Promise((done) => {
    const look = () => document.body?.getAttribute("aria-busy") === "false" ? done() : setTimeout(look, 5);
    look();
})"""


class Tab:
    def __init__(self, pipe: socket.socket) -> None:
        self._pipe, self._heard, self._n_calls, self._session = pipe, b"", 0, dict[str, str]()
        self.events: list[dict[str, Any]] = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def _next(self) -> dict[str, Any]:
        while b"\0" not in self._heard:
            if not (more := self._pipe.recv(2**20)):
                raise RuntimeError("the browser has ended")
            self._heard += more
        text, _, self._heard = self._heard.partition(b"\0")
        self.events.append(json.loads(text))
        return self.events[-1]

    def call(self, method: str, **params: Any) -> Any:
        self._n_calls += 1
        request = {"id": self._n_calls, "method": method, "params": params, **self._session}
        self._pipe.sendall(json.dumps(request).encode() + b"\0")
        while (answer := self._next()).get("id") != self._n_calls:
            pass
        if "error" in answer or "exceptionDetails" in answer["result"]:
            raise RuntimeError(answer)
        return answer["result"]

    def heard(self, method: str) -> list[Any]:
        return [event["params"] for event in self.events if event.get("method") == method]

    def value(self, code: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=code, awaitPromise=True, returnByValue=True)
        return answer["result"].get("value")

    def open(self, page: Path, width: int = 1280) -> None:
        """Returns once the first episode is on show."""
        self.events.clear()
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False
        )
        loader = self.call("Page.navigate", url=page.resolve().as_uri())["loaderId"]
        while not any(event["frame"]["loaderId"] == loader for event in self.heard("Page.frameNavigated")):
            self._next()
        self.value(_SHOWN)

    def press(self, *keys: str, shift: bool = False) -> None:
        for key in keys:
            for kind in ("keyDown", "keyUp"):
                self.call("Input.dispatchKeyEvent", type=kind, key=key, modifiers=8 * shift)
            self.value(_SHOWN)


@contextmanager
def browser() -> Iterator[Tab]:
    ours, theirs = socket.socketpair()
    ours.settimeout(_SECONDS_TO_ANSWER)
    with ours, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = [*_FLAGS.split(), f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
        with theirs:  # Chromium reads from descriptor 3 and writes to 4, and ends when they close.
            command = ["sh", "-c", 'exec "$0" "$@" 3<&0 4<&0', str(CHROMIUM), *flags]
            process = subprocess.Popen(
                command, stdin=theirs, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
        try:
            yield Tab(ours)
        finally:
            process.terminate()
            process.wait()
