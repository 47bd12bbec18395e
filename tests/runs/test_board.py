import json
import time
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from parl_apps.runs.board import serve_board
from parl_apps.runs.metrics import BOARD_FILE, MetricsLog, read_metrics

fetch = build_opener(ProxyHandler({})).open


def write_run(folder, steps):
    folder.mkdir()
    log = MetricsLog(folder, {"lr": 0.5, "sizes": (8, 8), "double_q": True}, compared=["score"])
    return [
        log.write({"env_steps": step, "episodes": 1, "eval_win_rate": step / 20, "score": step / 2})
        for step in steps
    ]


def ask(address, route, **query):
    return json.load(fetch(f"{address}/app/api/{route}?{urlencode(query)}", timeout=120))["data"]


def curve(address, folder):
    return [
        point[1:]
        for point in ask(address, "scalar/list", run=f"{folder.parent.name}/{folder.name}", tag="score")
    ]


def test_visualdl_reads_what_the_record_holds(tmp_path):
    from visualdl import LogReader

    rows = write_run(tmp_path / "run", [0, 10, 20])
    assert read_metrics(tmp_path / "run") == rows
    scalars = LogReader(file_path=str(tmp_path / "run" / BOARD_FILE)).get_data("scalar", "score")
    assert [(scalar.id, scalar.value) for scalar in scalars] == [(0, 0), (10, 5), (20, 10)]


def test_the_board_wants_its_token_survives_torn_logs_and_follows_a_resume(tmp_path, monkeypatch):
    (tmp_path / "visualdl.py").write_text("raise SystemExit('a file in the working directory was run')")
    monkeypatch.chdir(tmp_path)
    whole, torn, junk = tmp_path / "whole", tmp_path / "torn", tmp_path / "junk"
    rows = write_run(whole, [0, 10, 20])
    write_run(torn, [0, 10, 20])
    write_run(junk, [0])
    (torn / BOARD_FILE).write_bytes((torn / BOARD_FILE).read_bytes()[:-3])
    (junk / BOARD_FILE).write_bytes((junk / BOARD_FILE).read_bytes() + b"\xff" * 50)

    with serve_board(tmp_path, port=0) as address:
        assert address.startswith("http://127.0.0.1:")
        assert curve(address, whole) == [[0, 0], [10, 5], [20, 10]]
        assert curve(address, torn) == [[0, 0], [10, 5]]
        # The page groups tags by what precedes a slash, sorts the groups, and unfolds the first.
        tags = ask(address, "scalar/tags")["tags"][-1]
        assert min(tags, key=str.upper) == "(score)/eval_win_rate"
        assert ask(address, "hparams/list")[0]["hparams"] == {
            "lr": 0.5,
            "sizes": "(8, 8)",
            "double_q": "True",
        }
        with pytest.raises(HTTPError, match="400"):
            fetch(Request(f"{address}/app/api/runs", headers={"Host": "elsewhere.invalid"}))

        origin, _, token = address.rpartition("/")
        assert fetch(address).url == f"{address}/app/index"
        routes = ["", "alive", "favicon.ico", "app/index", "app/api/hparams/list", "%C3%A9"]
        for route in [*routes, f"{token[:-1]}/app/api/runs", f"{token}0/app/api/runs", f"app?{token}"]:
            with pytest.raises(HTTPError, match="403") as refusal:
                fetch(f"{origin}/{route}")
            assert token not in str(refusal.value.headers) + refusal.value.read().decode()

        MetricsLog(whole, {}, rows=rows[:2]).write({"env_steps": 15, "score": 1})
        deadline = time.monotonic() + 30
        while len(points := curve(address, whole)) != 3 or points[-1] != [15, 1]:
            assert time.monotonic() < deadline, points
            time.sleep(0.2)
