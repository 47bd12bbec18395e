"""A cluster across three machines: network namespaces that the test makes, joined by a bridge."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests.runtime.probes import REPOSITORY, all_end, eventually, python

MASTER = "192.0.2.1:8010"  # a range kept for documentation, which exists only inside the namespaces
LEARNER = """
import logging, os, sys
from parl_apps.rollout.pool import open_pool
from tests.runtime.probes import Obeys, ask

logging.basicConfig(stream=sys.stderr)
with open_pool(Obeys, 2, sys.argv[1]) as pool:
    for _ in sys.stdin:
        print(*sorted(ask(pool, *[lambda: os.environ["MACHINE"]] * 2)))
"""


def ip(arguments):
    return subprocess.run(["ip", *arguments.split()], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def machines(tmp_path, monkeypatch):
    if not shutil.which("ip"):
        pytest.skip("needs the `ip` command of iproute2")
    monkeypatch.setenv("HOME", str(tmp_path))
    names = []
    try:
        try:
            for number in (1, 2, 3):
                name = f"parl-apps-{os.getpid()}-{number}"
                ip(f"netns add {name}")
                names.append(name)
                ip(f"-n {name} link set lo up")
                if number == 1:
                    ip(f"-n {name} link add lan type bridge")
                else:
                    ip(f"-n {names[0]} link add cable{number} type veth peer name lan netns {name}")
                    ip(f"-n {names[0]} link set cable{number} master lan up")
                ip(f"-n {name} address add 192.0.2.{number}/24 dev lan")
                ip(f"-n {name} link set lan up")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"not permitted to make network namespaces: {error.stderr.strip()}")
        yield names
    finally:
        for name in names:
            for process in processes_on(name):
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGTERM)
            ip(f"netns delete {name}")


def processes_on(machine):
    found = ip(f"netns pids {machine}").split()
    return [process for process in psutil.process_iter() if str(process.pid) in found]


def cluster(machine, arguments):
    command = [
        "ip",
        "netns",
        "exec",
        machine,
        sys.executable,
        "-m",
        "parl_apps",
        "cluster",
        *arguments.split(),
    ]
    return subprocess.check_output(command, cwd=REPOSITORY, env={**os.environ, "MACHINE": machine}, text=True)


def test_a_run_survives_a_machine_that_is_cut_off_and_takes_it_back(machines):
    head, second, third = machines
    cluster(head, "start --host 192.0.2.1 --slots 0")
    for machine in (second, third):
        cluster(machine, f"join {MASTER} --slots 1")
    workers = json.loads(cluster(third, f"status {MASTER} --json"))["workers"]
    assert [worker["address"].partition(":")[0] for worker in workers] == ["192.0.2.2", "192.0.2.3"]
    listening = ip(f"netns exec {second} ss --listening --tcp --numeric --no-header").splitlines()
    assert {line.split()[3].rpartition(":")[0] for line in listening} == {"192.0.2.2"}

    on_head = ["ip", "netns", "exec", head]
    with python(LEARNER, MASTER, prefix=on_head, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as learner:

        def who_plays():
            print(file=learner.stdin, flush=True)
            return learner.stdout.readline().split()

        assert who_plays() == [second, third]
        ip(f"-n {head} link set cable3 down")
        cut_at = time.monotonic()
        print(file=learner.stdin, flush=True)
        assert "was lost" in learner.stderr.readline()
        assert time.monotonic() - cut_at < 15
        assert learner.stdout.readline().split() == [second, second]

        ip(f"-n {head} link set cable3 up")
        assert eventually(lambda: who_plays() == [second, third])
        learner.communicate()
    assert learner.returncode == 0

    processes = [process for machine in machines for process in processes_on(machine)]
    cluster(second, f"stop {MASTER}")
    assert all_end(processes)
