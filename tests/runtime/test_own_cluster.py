"""A run's own cluster is private, and leaves nothing behind however the run ends."""

import multiprocessing
import os
import signal
import subprocess
import time

import psutil
import pytest
import zmq
from zmq.utils.monitor import recv_monitor_message

from parl_apps.rollout.pool import open_pool
from parl_apps.runtime import watchdog
from tests.runtime.probes import Obeys, all_end, family, listeners, node_of, pids, python

LEARNER = """
import subprocess, sys, tempfile, time
from parl_apps.rollout.pool import open_pool
from tests.runtime.probes import Obeys, ask, pids

with open_pool(Obeys, 2) as pool:
    ask(pool, lambda: subprocess.Popen(["sleep", "600"]).pid, lambda: tempfile.mkdtemp())
    pool.submit([lambda: time.sleep(1) or "done"] * 2)
    print("playing")
    sys.stdin.readline()
    print(*pool.gather())
"""


@pytest.fixture
def learner(tmp_path):
    env = {"TMPDIR": str(tmp_path), "HOME": str(tmp_path)}
    with python(
        LEARNER, env=env, stdin=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
    ) as run:
        try:
            assert run.stdout.readline() == "playing\n"
            yield run
        finally:
            run.kill()


@pytest.mark.parametrize("ending", ["exit", signal.SIGINT, signal.SIGKILL, "SIGKILL with its node"])
def test_nothing_is_left_two_seconds_after_the_run(learner, ending, tmp_path):
    processes = family(learner.pid)
    assert any(tmp_path.iterdir())
    if ending == "exit":
        assert learner.communicate("\n") == ("done done\n", "")
    elif isinstance(ending, str):
        for process in [processes[0], *processes[0].children()]:
            process.kill()
    else:
        os.killpg(learner.pid, ending)
    assert all_end(processes)
    assert not any(tmp_path.iterdir())


def test_a_run_goes_on_after_all_its_processes_are_paused(learner):
    processes = family(learner.pid)
    for process in processes:
        process.suspend()
    time.sleep(watchdog.SILENCE_SECONDS + 1)  # past every timeout, which is all that a longer sleep adds
    for process in processes:
        process.resume()
    assert learner.communicate("\n", timeout=30)[0] == "done done\n"


def handshake(address, server_key=None, secret_key=None):
    with zmq.Context() as context, context.socket(zmq.REQ) as peer:
        peer.linger = 0
        if server_key:
            peer.curve_serverkey, peer.curve_secretkey = server_key, secret_key
            peer.curve_publickey = zmq.curve_public(secret_key)
        with peer.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED) as events:
            peer.connect(f"tcp://{address.ip}:{address.port}")
            event = recv_monitor_message(events)["event"]
            peer.disable_monitor()
    return event == zmq.EVENT_HANDSHAKE_SUCCEEDED


def test_two_runs_keep_apart_and_every_port_is_on_loopback_and_locked():
    already_open = listeners([psutil.Process()])
    with open_pool(Obeys, 1) as pool:
        before = pids(pool)
        time.sleep(0.5)  # for the spare job
        processes = [psutil.Process(), *family(node_of(before[0]).pid)]
        ports = [port for port in listeners(processes) if port not in already_open]
        assert len(ports) >= 8
        assert {port.ip for port in ports} == {"127.0.0.1"}

        with open_pool(Obeys, 1) as other:
            assert pids(other) != before
            key, others_key = pool._cluster.key.encode(), other._cluster.key.encode()
        assert not any(
            key.decode() in " ".join(each.cmdline() + list(each.environ().values())) for each in processes
        )
        for port in ports:
            assert handshake(port, zmq.curve_public(key), key)
            assert not handshake(port)
            assert not handshake(port, zmq.curve_public(others_key), others_key)
            assert not handshake(port, zmq.curve_public(key), others_key)
        assert pids(pool) == before


def test_a_notebooks_own_sockets_and_settings_are_left_alone():
    grpc = pytest.importorskip("grpc")
    start_method = multiprocessing.get_start_method(allow_none=True)
    with open_pool(Obeys, 1) as pool, zmq.Context() as context:
        pids(pool)
        with context.socket(zmq.REP) as server, context.socket(zmq.REQ) as client:
            server.bind("tcp://127.0.0.2:*" if psutil.LINUX else "tcp://127.0.0.1:*")
            assert (b"127.0.0.2" in server.last_endpoint) == psutil.LINUX
            client.connect(server.last_endpoint.decode())
            client.send(b"in clear")
            assert server.recv() == b"in clear"
            assert server.mechanism == client.mechanism == zmq.NULL
        assert zmq.Socket.bind.__module__.startswith("zmq.")
        assert type(grpc.server(None)).add_insecure_port.__module__.startswith("grpc.")
        assert multiprocessing.get_start_method(allow_none=True) == start_method
