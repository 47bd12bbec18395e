import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from benchmarks import record
from benchmarks.catalogue import BENCHMARKS, OUTSIDE

MADE_UP = """
import os
from pathlib import Path

from benchmarks.tables import new_parser, place, run

NAME = Path(__file__).stem


def measure(args):
    with Path(os.environ["CALLS"]).open("a") as calls:
        print(NAME, file=calls)
    if os.environ.get("FAILING") == NAME:
        raise SystemExit("it broke")
    if os.environ.get("EDITING") == NAME:
        Path("new.py").touch()
    (args.folder / f"{NAME}.png").write_text("a picture")
    return {NAME: [{"Twice the seed": 2 * args.seed, "Theirs": args.peer.read_text() if args.peer else ""}]}


parser = new_parser(None, folder=True)
parser.add_argument("--seed", type=int, default=21)
parser.add_argument("--peer", type=place)
run(parser, measure)
"""
CATALOGUE = """
OUTSIDE = {"--peer": "a peer's file"}
BENCHMARKS = (
    Benchmark("first", 3, True, takes=("--peer",)),
    Benchmark("second", 4, True),
    Benchmark("third", 5, True, needs=("--peer",)),
)
"""
NAMES = ("first", "second", "third")


def test_the_pages_tables_are_those_of_the_stored_figures():
    page = record.PAGE.read_text(encoding="utf-8")
    assert page == record.page_for(record.stored()), "run `python -m benchmarks.record`"


def test_all_stored_figures_can_be_measured_again():
    assert set(record.stored()) == {each.name for each in BENCHMARKS}
    for each in BENCHMARKS:
        assert find_spec(f"benchmarks.{each.module}")
        assert {*each.needs, *each.takes} <= set(OUTSIDE)


class Checkout:
    """The runner, with three benchmarks that take no time."""

    def __init__(self, scratch):
        self.root, self.folder, self.calls = scratch / "checkout", scratch / "work", scratch / "calls"
        self.docs, code = self.root / "docs", self.root / "benchmarks"
        for folder in (code, self.docs / "data", self.docs / "images"):
            folder.mkdir(parents=True)
        for name in ("__main__", "record", "tables", "catalogue"):
            shutil.copy(record.ROOT / "benchmarks" / f"{name}.py", code)
        (code / "__init__.py").touch()
        (code / "catalogue.py").write_text((code / "catalogue.py").read_text() + CATALOGUE)
        for name in NAMES:
            (code / f"{name}.py").write_text(MADE_UP)
            old = {"command": name, "seeds": [], "tables": {name: [{"Figure": 0}]}}
            origin = {"commit": "0123456789", "processor": "an old processor", "cores": 1}
            (self.docs / "data" / f"{name}.json").write_text(json.dumps(old | origin))
        places = (f"<!-- table: {name} -->\n<!-- end of table -->\n" for name in NAMES)
        (self.docs / "results.md").write_text("\nProse.\n\n".join(places))
        (self.root / ".gitignore").write_text("__pycache__/\n")
        self.calls.touch()
        self.git("init")
        self.first_commit = self.commit()

    def git(self, *arguments):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *who, *arguments], cwd=self.root, text=True)

    def commit(self):
        self.git("add", ".")
        self.git("commit", "--no-verify", "-m", "Change")
        return self.git("rev-parse", "HEAD")[:10]

    def run(self, *flags, module="benchmarks", **variables):
        environment = os.environ | {"PYTHONPATH": str(record.ROOT), "CALLS": str(self.calls), **variables}
        command = [sys.executable, "-m", module, self.folder, *flags]
        return subprocess.run(command, cwd=self.root, env=environment, capture_output=True, text=True)

    def measured(self):
        return self.calls.read_text().split()

    def page(self):
        return (self.docs / "results.md").read_text()


@pytest.fixture
def checkout(tmp_path):
    if not shutil.which("git"):
        pytest.skip("needs git")
    return Checkout(tmp_path)


def test_a_rerun_rewrites_the_manual_and_goes_on_where_it_stopped(checkout, tmp_path):
    done = checkout.run(FAILING="first")
    assert done.returncode == 1
    assert "first: failed with status 1\nsecond: stored\nthird: not run, since it needs --peer" in done.stdout
    assert checkout.page().count("1 core of an old processor.") == checkout.page().count("Prose.") == 2
    label = f"`python -m benchmarks.second FOLDER`, with seed 21. Measured at commit {checkout.first_commit}"
    assert f"| Twice the seed | Theirs |\n|---|---|\n| 42 | |\n\n*From {label}" in checkout.page()
    assert (checkout.docs / "images" / "second.png").read_text() == "a picture"

    checkout.commit()  # of the manual alone, which is no part of what is measured
    assert "first: stored, without the figures that need --peer" in checkout.run().stdout
    assert checkout.measured() == ["first", "second", "first"]

    (tmp_path / "peer").write_text("7")
    assert checkout.run("--peer", tmp_path / "peer").returncode == 0
    assert checkout.measured()[3:] == ["first", "third"]
    assert checkout.page().count("| 42 | 7 |") == 2
    assert checkout.page().count(checkout.first_commit) == 3
    assert str(tmp_path) not in checkout.page()


def test_a_folder_keeps_to_one_commit_and_one_machine(checkout):
    def refusal(**variables):
        done = checkout.run("--only", "second", **variables)
        assert done.returncode == 2
        return done.stderr

    page = checkout.page()
    assert "new.py" in checkout.run(EDITING="first").stderr
    assert "the source differs from its commit" in refusal()
    checkout.commit()
    assert f"was begun with commit {checkout.first_commit}" in refusal()
    checkout.git("reset", "--hard", checkout.first_commit)
    mark = checkout.folder / record.ORIGIN_FILE
    mark.write_text(json.dumps(json.loads(mark.read_text()) | {"processor": "Z80"}))
    assert "was begun with processor Z80" in refusal()
    mark.unlink()
    assert "holds work of an unknown commit" in refusal()
    assert (checkout.measured(), checkout.page()) == (["first"], page)


def test_a_benchmark_that_ran_by_itself_is_stored_only_under_a_known_commit(checkout):
    page = checkout.page()
    checkout.folder.mkdir()
    assert "| 42 | |" in checkout.run(module="benchmarks.first").stdout
    assert checkout.run("--store", module="benchmarks.first").returncode == 2
    assert checkout.page() == page
    (checkout.root / "new.py").touch()
    checkout.commit()
    assert checkout.run("--store", "--commit", "HEAD~", module="benchmarks.first").returncode == 0
    assert f"Measured at commit {checkout.first_commit}" in checkout.page()
