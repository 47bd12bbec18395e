from parl_apps.cli import display
from parl_apps.runtime.progress import STARTING


def test_time_spent_compiling_is_no_part_of_the_time_left(monkeypatch):
    meter, words = display._Meter("steps", steady=False), []
    for now, done, note in [
        (0, 0, STARTING),
        (30, 100, STARTING),
        (50, 200, ""),
        (50.3, 210, ""),
        (52, 2200, ""),
    ]:
        monkeypatch.setattr(display.time, "monotonic", lambda now=now: now)
        words.append(meter.describe(done, 12_200, note))
    assert not any("left" in each for each in words[:-1])
    assert words[-1] == "2,200/12,200  1,000 steps/s  0:00:10 left"
