"""The size of a page of ten 27m_vs_30m battles, and how long Chromium takes to show it. About a minute.

python -m benchmarks.speed.viewer
"""

import json
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.browser import CHROMIUM, browser
from parl_apps import api

_PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def _browsers_cpu_seconds() -> float:
    return sum(sum(process.cpu_times()[:2]) for process in psutil.Process().children(recursive=True))


def measure(seed: int, folder: Path) -> dict[str, float]:
    """From asking a new browser for the file until its first episode is painted."""
    page = api.replay("zoo:27m_vs_30m", output=folder / f"{seed}.html", seed=seed, show=10)
    with browser() as tab:
        started, cpu_before = time.perf_counter(), _browsers_cpu_seconds()
        tab.open(page)
        tab.value(_PAINTED)
        seconds, cpu_seconds = time.perf_counter() - started, _browsers_cpu_seconds() - cpu_before
        assert not tab.value("document.getElementById('problem').innerText")
    figures = {"megabytes": page.stat().st_size / 1e6, "open_seconds": seconds, "cpu_seconds": cpu_seconds}
    return {name: round(figure, 2) for name, figure in figures.items()}


def main() -> None:
    if not CHROMIUM:
        raise SystemExit("this needs Chromium on the PATH")
    with tempfile.TemporaryDirectory() as folder:
        each = [measure(seed, Path(folder)) for seed in (11, 12, 13)]
    medians = {name: statistics.median(result[name] for result in each) for name in each[0]}
    print(json.dumps({**medians, "seeds": each}))


if __name__ == "__main__":
    main()
