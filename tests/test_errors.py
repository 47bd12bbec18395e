import subprocess
import sys

import pytest

from parl_apps.errors import pip_command, unknown_name

UNITS = ["marine", "marauder", "stalker", "zealot"]
FLAGS = ["--mixer", "--td-lambda", "--batch-size", "--replay-buffer-size", "--test-steps", "--steps"]


@pytest.mark.parametrize(
    ("typed", "valid", "meant"),
    [
        ("Marines", UNITS, "marine"),
        ("zaelot", UNITS, "zealot"),
        ("--batchsize", FLAGS, "--batch-size"),
        ("--buffer-size", FLAGS, "--replay-buffer-size"),
        ("CartPole", ["CartPole-v1", "Acrobot-v1"], "CartPole-v1"),
    ],
)
def test_a_near_miss_is_named(typed, valid, meant):
    assert str(unknown_name("name", typed, valid)).endswith(f"did you mean '{meant}'?")


@pytest.mark.parametrize(
    ("typed", "valid"),
    [
        ("siege_tank", UNITS),
        ("onnx", ["paddle", "pymarl"]),
        ("--t-max", FLAGS),
        ("--map-name", FLAGS),
        ("--size", FLAGS),
        ("7m", ["3m", "8m"]),
        ("", UNITS),
    ],
)
def test_any_other_name_gets_the_choices(typed, valid):
    assert (
        str(unknown_name("name", typed, valid)) == f"unknown name {typed!r}; choose from {', '.join(valid)}"
    )


def test_a_long_list_is_cut():
    assert str(unknown_name("game", "x" * 10**6, map(str, range(1000)))).endswith("and 980 more")


def test_advice_to_install_reaches_this_environment_whatever_the_path():
    answer = subprocess.run(pip_command("--version"), shell=True, env={}, capture_output=True, text=True)
    assert sys.prefix in answer.stdout + answer.stderr
