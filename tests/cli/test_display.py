import json

from parl_apps.cli import display
from parl_apps.cli.json_output import only_json, print_json
from parl_apps.runtime.progress import STARTING


def test_time_spent_compiling_is_no_part_of_the_time_left(monkeypatch):
    clock, lines = [0], []
    monkeypatch.setattr(display.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(display._console(display._keep_stdout_clear), "get_time", lambda: clock[0])
    monkeypatch.setattr(display, "say", lines.append)
    with display.progress_display("dqn", "steps") as progress:
        for clock[0], done, note in [(5, 0, STARTING), (30, 100, STARTING), (50, 200, ""), (55, 5200, "")]:
            progress(done, 15_200, note)
    assert ["left" in line for line in lines] == [False, False, False, True]
    assert lines[-1] == "dqn  5,200/15,200  1,000 steps/s  0:00:10 left"


def test_json_has_null_for_what_is_no_number(capsys):
    with only_json(whole_process=False):
        print_json({"scores": [1.5, float("nan"), -float("inf")], "run": "NaN"})
    assert json.loads(capsys.readouterr().out) == {"scores": [1.5, None, None], "run": "NaN"}
