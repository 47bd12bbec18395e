"""Whatever a game does wrong, the user gets one line with the game, the value and the step."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from gymnasium import spaces

from parl_apps import api
from parl_apps.cli.json_output import only_json, print_json
from parl_apps.envs.faults import GameError
from parl_apps.errors import UserError
from tests.envs.adapters.conventional_games import SEEN, Drawn, Duo, GoesBad, OneStep, Squad
from tests.envs.conftest import REPOSITORY

OBS, REWARD, TERMINATED, TRUNCATED, INFO = range(5)
BRIEF = {"steps": 10, "actors": 0, "test_episodes": 1, "final_episodes": 2, "envs_per_actor": 1}


def spoiled(game, place, value):
    """One entry of what the third step returns is replaced, or with `place` None the whole of it."""

    class Spoiled(game):
        count = 0

        def step(self, action):
            self.count += 1
            answer = list(super().step(action))
            if game is not Duo:
                answer[TERMINATED] = False
            if self.count == 3 and place is None:
                return value()
            if self.count == 3:
                answer[place] = value
            return tuple(answer)

    return Spoiled


def changed(game, **members):
    return type(game.__name__, (game,), members)


@pytest.mark.parametrize(
    ("game", "place", "value", "message"),
    [
        (OneStep, OBS, [0, np.nan, 0], "nan as value 1 of the observation"),
        (OneStep, OBS, [0, 0, 1e300], "too large for 32 bits, as value 2"),
        (OneStep, OBS, SEEN[:1], r"shape \(1,\), as the observation, which must have shape \(3,\)"),
        (OneStep, OBS, 0.0, r"shape \(\)"),
        (OneStep, OBS, None, "None as the observation"),
        (OneStep, OBS, ["1", "2", "3"], "must be numbers"),
        (OneStep, OBS, [1, [2, 3], 4], "must be numbers"),
        (OneStep, OBS, SEEN + 1j, "must be numbers"),
        (OneStep, REWARD, -np.inf, "-inf.* as the reward"),
        (OneStep, REWARD, None, "None as the reward"),
        (OneStep, REWARD, "1", "'1' as the reward"),
        (OneStep, REWARD, [1, 2], "must be one number"),
        (OneStep, TERMINATED, "False", "'False' as terminated"),
        (OneStep, TERMINATED, np.nan, "nan as terminated"),
        (OneStep, TRUNCATED, [True, False], "as truncated"),
        (OneStep, INFO, 7, "7 as info"),
        (OneStep, INFO, {"action_mask": [0, 0]}, "leaves no action"),
        (OneStep, INFO, {"action_mask": [1]}, "as action_mask"),
        (OneStep, INFO, {"action_mask": [0, -np.inf]}, "only true and false"),
        (OneStep, None, lambda: None, "None from step"),
        (OneStep, None, lambda: 1 / 0, r"raised ZeroDivisionError: .*\(test_faults.py line \d+"),
        (OneStep, None, sys.exit, r"called exit\(None\)"),
        (Squad, OBS, (SEEN,), "must have 2 entries"),
        (Squad, OBS, (SEEN, SEEN + np.nan), "nan as value 0 of agent 1's observation"),
        (Squad, REWARD, [1, 2, 3], "must have 2 entries"),
        (Squad, INFO, {"action_mask": [[1, 1], [0, 0, 0]]}, "leaves agent 1 no action"),
        (Duo, OBS, {"a": SEEN}, "nothing for 'b' in the observations"),
        (Duo, OBS, {"a": SEEN, "b": SEEN[:2]}, "agent b's observation"),
        (Duo, REWARD, 1.0, "1.0 as the rewards, which must be a dict"),
        (Duo, REWARD, {"a": 1}, "nothing for 'b' in the rewards"),
        (Duo, REWARD, {"a": 1, "b": 1, "c": 1}, "'c' in the rewards"),
        (Duo, REWARD, {"a": 1, "b": np.nan}, "nan as agent 1's reward"),
        (Duo, TERMINATED, {"a": False, "b": None}, "None as a termination"),
        (Duo, INFO, {"a": {"action_mask": [0, 0]}}, "leaves agent 0 no action"),
    ],
)
def test_a_bad_step_is_named(game, place, value, message):
    with pytest.raises(GameError, match=rf"^at step 3 of an episode, python:\S+Spoiled .*{message}"):
        api.evaluate("random", env=spoiled(game, place, value))


@pytest.mark.parametrize(
    ("space", "obs", "message"),
    [
        (spaces.Discrete(3), -1, "-1 as the observation, which is not in Discrete"),
        (spaces.MultiDiscrete([2, 2]), [0, 0.5], "not in MultiDiscrete"),
        (spaces.Box(0, 1, (2, 3)), np.zeros((3, 2)), r"shape \(3, 2\)"),
        (spaces.Dict(a=spaces.Discrete(2)), {"b": 0}, "nothing for 'a'"),
        (spaces.Dict(a=spaces.Tuple([spaces.Discrete(2)])), {"a": (2,)}, r"2 as the observation\['a'\]\[0\]"),
        (spaces.Text(3), "too long", "not in Text"),
    ],
)
def test_a_value_outside_its_space_is_named(space, obs, message):
    game = changed(OneStep, observation_space=space, reset=lambda self, seed=None: (obs, {}))
    with pytest.raises(GameError, match=f"^at the reset .*{message}"):
        api.evaluate("random", env=game)


@pytest.mark.parametrize(
    ("game", "members", "error", "message"),
    [
        (Duo, {"state": lambda self: SEEN[self.steps :]}, GameError, r"step 1 .* as state\(\)"),
        (Squad, {"get_state": lambda self: [np.nan]}, GameError, "nan as value 0 of the state"),
        (Squad, {"get_avail_actions": lambda self: {}[0]}, GameError, "raised KeyError"),
        (OneStep, {"reset": lambda self, seed=None: sys.exit(0)}, GameError, r"called exit\(0\)"),
        (OneStep, {"reset": lambda self, seed=None: None}, GameError, "None from reset"),
        (OneStep, {"__init__": lambda self: sys.exit(0)}, UserError, r"opened, .* called exit\(0\)"),
        (OneStep, {"__init__": lambda self: {}[0]}, UserError, "opened, .* raised KeyError"),
        (OneStep, {"action_space": None}, UserError, "None as its action_space"),
        (OneStep, {"reset": lambda self: SEEN}, UserError, "old Gym interface .*takes no seed"),
        (OneStep, {"reset": lambda self, seed=None: (0, 1)}, UserError, "old Gym interface .*no info"),
        (OneStep, {"step": lambda self, _: (SEEN, 0, True, {})}, UserError, "old Gym interface .*4 values"),
    ],
)
def test_a_fault_in_any_other_call_is_named(game, members, error, message):
    with pytest.raises(error, match=message):
        api.evaluate("random", env=changed(game, **members))


def test_a_game_that_cannot_close_keeps_its_scores(caplog):
    assert api.evaluate("random", env=changed(Squad, close=lambda self: sys.exit(1)))["mean_return"] == 0
    assert ["on being closed" in message for message in caplog.messages] == [True]


def test_training_stops_at_the_first_fault_and_keeps_its_checkpoint(tmp_path, caplog):
    settings = BRIEF | {"steps": 500, "round_steps": 50}
    with pytest.raises(api.RunError, match=r"^at step 40 of an episode, \S+GoesBad gave nan") as caught:
        api.train("dqn", env=GoesBad, output=tmp_path / "run", **settings)
    assert "--lr" not in str(caught.value) and "Traceback" not in str(caught.value)
    assert "done again" not in caplog.text and list(tmp_path.glob("run/checkpoints/state-*"))


@pytest.mark.parametrize(
    ("picture", "note"), [("black", None), ("none", "None from render()"), ("exit", "called exit(3)")]
)
def test_a_video_that_fails_costs_a_note(picture, note, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("parl_apps.report.curves.draw_curves", lambda run: 1 / 0)
    summary = api.train("dqn", env=Drawn, env_args={"picture": picture}, output=tmp_path / "run", **BRIEF)
    assert summary["final"]["mean_return"] == 0
    assert (tmp_path / "run" / "episode.gif").exists() == (note is None)
    notes = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert "no curves.png: ZeroDivisionError" in notes[0] and len(notes) == 1 + bool(note)
    assert note is None or note in notes[1]


def test_json_has_no_nan(capsys):
    with only_json(whole_process=False):
        print("noise")
        print_json({"interval": (-np.inf, 1.0), "mean": np.nan})
    assert capsys.readouterr() == ('{"interval": [null, 1.0], "mean": null}\n', "noise\n")


def test_json_is_alone_on_standard_output_however_a_game_prints(tmp_path):
    (tmp_path / "loud.py").write_text(
        "import atexit, ctypes, os\n"
        "from tests.envs.adapters.conventional_games import Squad\n"
        "print('python'), os.system('echo child'), ctypes.CDLL(None).puts(b'c')\n"
        "atexit.register(print, 'last')\n"
    )
    command = [sys.executable, "-m", "parl_apps", "eval", "random", "--env", "python:loud:Squad", "--json"]
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}:{REPOSITORY}"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["battle_won"] == 1
    printed = [
        line for line in done.stderr.splitlines() if "/100" not in line
    ]  # a slow machine shows progress
    assert sorted(printed) == ["c", "child", "last", "python"]
