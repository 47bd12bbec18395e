"""Lasting clusters on loopback, through the command."""

import json
import os
import re
import signal
import socket
import stat
import subprocess
import time
from types import SimpleNamespace

import psutil
import pytest

import parl_apps
from parl_apps.cli.main import main
from parl_apps.errors import RunError, UserError
from parl_apps.rollout.pool import open_pool
from parl_apps.runtime.cluster.key import create_key_file, key_path, read_key
from parl_apps.runtime.cluster.lasting import cluster_status, join_cluster, start_cluster
from tests.runtime.probes import Obeys, all_end, eventually, family, master_and_worker, node_of, pids, python


@pytest.fixture(scope="module", autouse=True)
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(folder))
        before = set(psutil.Process().children())
        yield folder
        for node in set(psutil.Process().children()) - before:
            node.terminate()


@pytest.fixture(scope="module")
def cluster(home):
    return start_cluster(port=0, slots=2)


def test_start_join_status_and_stop_leave_another_cluster_alone(cluster, home, capsys):
    before = set(psutil.Process().children())
    assert main(["cluster", "start", "--port", "0", "--slots", "1"]) == 0
    said = capsys.readouterr().out
    address = re.search(r"Cluster at (127\.0\.0\.1:\d+)", said)[1]
    assert main(["cluster", "join", address, "--slots", "2"]) == 0
    said += capsys.readouterr().out

    with open_pool(Obeys, 3, address) as pool:
        assert len(set(pids(pool))) == 3
        assert main(["cluster", "status", address, "--json"]) == 0
    status = json.loads(capsys.readouterr().out)
    assert [(worker["slots"], worker["free"]) for worker in status["workers"]] == [(1, 0), (2, 0)]
    assert eventually(lambda: cluster_status(address).free == 3)

    processes = [each for node in set(psutil.Process().children()) - before for each in family(node.pid)]
    assert main(["cluster", "stop", address]) == 0
    assert all_end(processes)
    assert cluster_status(cluster.address).slots == 2

    assert stat.S_IMODE(key_path(None).stat().st_mode) == 0o600
    logs = "".join(log.read_text() for log in home.glob(".parl-apps/*.log"))
    assert address in logs
    assert read_key(key_path(None)) not in said + logs


@pytest.mark.parametrize("attempt", range(2))  # the answer once raced the master's end
def test_a_master_without_workers_answers_before_it_stops(attempt):
    machine = start_cluster(port=0, slots=0, foreground=True)
    assert main(["cluster", "stop", machine.address]) == 0
    machine.wait()


def test_too_many_actors_are_refused_before_the_pool_opens(cluster):
    with (
        pytest.raises(UserError, match=r"--actors 3 .* 2 of its 2 slots"),
        open_pool(Obeys, 3, cluster.address),
    ):
        pass


def test_a_killed_learner_gives_its_slots_back(cluster):
    code = """
import sys, time
from parl_apps.rollout.pool import open_pool
from tests.runtime.probes import Obeys, ask
with open_pool(Obeys, 2, sys.argv[1]) as pool:
    print(ask(pool, int, int))
    ask(pool, lambda: time.sleep(600))
"""
    with python(code, cluster.address) as learner:
        learner.stdout.readline()
        assert cluster_status(cluster.address).free == 0
        learner.kill()
    assert eventually(lambda: cluster_status(cluster.address).free == 2, 5)


@pytest.mark.parametrize("differs", ["parl-apps", "Python"])
def test_another_version_is_refused_by_name(cluster, differs, monkeypatch):
    if differs == "Python":
        future = SimpleNamespace(version_info=SimpleNamespace(major=3, minor=99))
        monkeypatch.setattr("parl_apps.runtime.cluster.control.sys", future)
    else:
        monkeypatch.setattr(parl_apps, "__version__", "3.99")
    refusal = rf"runs {differs} \d.*, but this is {differs} 3\.99"
    with pytest.raises(UserError, match=refusal):
        join_cluster(cluster.address)
    with pytest.raises(UserError, match=refusal), open_pool(Obeys, 1, cluster.address):
        pass


def test_another_key_can_neither_join_nor_look_nor_stop(cluster, tmp_path, capsys):
    create_key_file(tmp_path / "key")
    for action in ("join", "status", "stop"):
        assert main(["cluster", action, cluster.address, "--key-file", str(tmp_path / "key")]) == 2
        assert "is this its key file?" in capsys.readouterr().err
    assert not cluster_status(cluster.address).stopping


def test_a_key_file_survives_an_editor_but_not_loose_permissions(tmp_path):
    path = tmp_path / "key"
    create_key_file(path)
    key = read_key(path)
    create_key_file(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert read_key(path) == key
    path.chmod(0o644)
    with pytest.raises(UserError, match="chmod 600"):
        read_key(path)
    for content in (b"", b"\xff\xfe", b"parl-apps-key-1 short"):
        path.write_bytes(content)
        with pytest.raises(UserError, match="not a key file"):
            read_key(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("start --host 0.0.0.0", "--host must be"),
        ("start --slots -1", "--slots must be"),
        ("start --port 70000", "--port must be"),
        ("start --port {taken}", "Address already in use"),
        ("join 8010", "HOST:PORT"),
        ("status 127.0.0.1:{closed}", "no cluster answers"),
        ("status 127.0.0.1:{taken} --key-file /no/such/key", "cannot read the key file"),
    ],
)
def test_mistakes_get_one_line(cluster, arguments, message, capsys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ports = {"closed": closed.getsockname()[1], "taken": cluster.address.partition(":")[2]}
        assert main(["cluster", *arguments.format(**ports).split()]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert error.count("\n") == 1


def test_the_others_take_over_from_a_lost_machine_until_one_joins(cluster):
    code = "import sys; from parl_apps.cli.main import main; main(sys.argv[1:])"
    join = ["cluster", "join", cluster.address, "--slots", "1", "--foreground"]
    with python(code, *join, stderr=subprocess.DEVNULL) as machine:
        try:
            assert machine.stdout.readline().startswith("Joined")
            with open_pool(Obeys, 3, cluster.address) as pool:
                before = set(pids(pool))
                processes = family(machine.pid)
                machine.send_signal(signal.SIGKILL)
                assert all_end(processes)
                assert set(pids(pool)) == before - {process.pid for process in processes}

                newcomer = join_cluster(cluster.address, slots=1)
                assert eventually(lambda: len(set(pids(pool))) == 3)
                os.kill(newcomer.pid, signal.SIGTERM)
        finally:
            machine.kill()


def test_a_dead_master_stops_the_run_with_an_error(monkeypatch):
    monkeypatch.setattr("parl_apps.rollout.pool_xparl.GIVE_UP_SECONDS", 1)
    doomed = start_cluster(port=0, slots=1)
    with open_pool(Obeys, 1, doomed.address) as pool:
        master, _ = master_and_worker(node_of(pids(pool)[0]))
        pool.submit([lambda: time.sleep(5)])
        master.kill()
        with pytest.raises(RunError, match="the cluster is lost: its master"):
            pool.gather()
    with pytest.raises(RunError, match="ended from a fault"):
        doomed.wait()
