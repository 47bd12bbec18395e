"""The size of a page of ten 27m_vs_30m battles, and how long Chromium takes to show it."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.browser import CHROMIUM, browser
from benchmarks.tables import Tables, new_parser, run
from parl_apps import api
from parl_apps.errors import UserError

_PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def opened(seed: int, folder: Path) -> tuple[int, float]:
    """The page's bytes, and the seconds from asking a new browser for it until an episode is painted."""
    page = api.replay("zoo:27m_vs_30m", output=folder / f"{seed}.html", seed=seed, show=10)
    with browser() as tab:
        started = time.perf_counter()
        tab.open(page)
        tab.value(_PAINTED)
        seconds = time.perf_counter() - started
        assert not tab.value("document.getElementById('problem').innerText")
    return page.stat().st_size, seconds


def measure(args: argparse.Namespace) -> Tables:
    if not CHROMIUM:
        raise UserError("this needs Chromium on the PATH")
    with tempfile.TemporaryDirectory() as folder:
        each = [opened(seed, Path(folder)) for seed in args.seeds]
    size, seconds = map(statistics.median, zip(*each, strict=True))
    return {"viewer": [{"The page's size": f"{size / 1e6:.1f} MB", "Painted after": f"{seconds:.1f} s"}]}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[11, 12, 13])
    run(parser, measure)


if __name__ == "__main__":
    main()
