import subprocess
import time

from parl_apps.runtime.children import Child
from tests.runtime.probes import all_end, family, python

STUBBORN_WITH_A_CHILD = ["sh", "-c", "trap '' TERM; sleep 600 & echo started; wait"]


def test_leaving_the_block_ends_even_a_stubborn_child_and_its_children():
    with Child(STUBBORN_WITH_A_CHILD, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        processes = family(child.pid)
    assert len(processes) == 2
    assert all_end(processes)


def test_children_end_when_their_parent_is_killed():
    code = (
        "import sys; from parl_apps.runtime.children import Child; c = Child(sys.argv[1:]); print(); c.wait()"
    )
    with python(code, *STUBBORN_WITH_A_CHILD) as parent:
        assert {parent.stdout.readline().strip() for _ in range(2)} == {"started", ""}
        processes = family(parent.pid)
        parent.kill()
    assert all_end(processes)


def test_a_guard_that_is_killed_is_replaced():
    with Child(["sleep", "600"]) as child:
        first = child._guard
        first.kill()
        first.wait()
        deadline = time.monotonic() + 30
        while child._guard is first and time.monotonic() < deadline:
            time.sleep(0.01)
        child._guard.stdin.close()  # as when this process dies
        child._guard.stdin = None
        assert child.wait(30) < 0
