"""A worker that does whatever a request says, and ways to look at a cluster's processes."""

import ctypes
import os
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).resolve().parents[2]


class Obeys:
    """Each request is a function, which it calls."""

    def __init__(self, closed_marker=None):
        self._closed_marker = closed_marker

    def __call__(self, request):
        return request()

    def close(self):
        if self._closed_marker:
            self._closed_marker.touch()


def ask(pool, *requests):
    pool.submit(requests)
    return pool.gather()


def pids(pool):
    return ask(pool, *[os.getpid] * pool.size)


def once(marker, fault):
    """A request that runs `fault` the first time, and gives its process id when it is done again."""
    return partial(_once, marker, fault)


def _once(marker, fault):
    if not marker.exists():
        marker.touch()
        fault()
    return os.getpid()


def hold_the_gil(seconds):
    ctypes.PyDLL(None).sleep(seconds)


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def all_end(processes, seconds=2):
    return eventually(lambda: not any(map(is_running, processes)), seconds)


def family(pid):
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def node_of(job_pid):
    return psutil.Process(job_pid).parent()


def master_and_worker(node):
    by_name = {child.name(): child for child in node.children() if is_running(child)}
    return by_name.get("xparl-master"), by_name.get("xparl-worker")


def listeners(processes):
    return [
        connection.laddr
        for process in processes
        for connection in process.net_connections("inet")
        if connection.status == psutil.CONN_LISTEN
    ]


def python(code, *arguments, prefix=(), env=None, **options):
    """Another Python running `code`, whose output can be read line by line."""
    return subprocess.Popen(
        [*prefix, sys.executable, "-u", "-c", code, *map(str, arguments)],
        cwd=REPOSITORY,
        env={**os.environ, **(env or {})},
        stdout=subprocess.PIPE,
        text=True,
        **options,
    )
