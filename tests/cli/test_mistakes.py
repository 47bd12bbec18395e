import subprocess
import sys

import pytest

from parl_apps.cli.main import COMMANDS, EXAMPLES, main, read_command
from tests.short_runs import REPOSITORY


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PARL_APPS_LOGS", raising=False)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("qmx", "did you mean 'qmix'"),
        ("qmix --env battle:2s3x", "2s3z"),
        ("qmix --env batle:3m", "did you mean 'battle:3m'"),
        ("qmix --batchsize 8", "did you mean '--batch-size'"),
        ("qmix --steps many", "steps"),
        ("qmix --steps", "expected one argument"),
        ("qmix --device tpu", "'auto', 'cpu' or 'gpu'"),
        ("qmix --config missing.yaml", "cannot read missing.yaml"),
        ("qmix --difficulty 3", "smac:3m"),
        ("qmix --env tennis", "use `ppo --env tennis` or `ddpg --env tennis`"),
        ("ddpg --env paddle", "use `ppo --env paddle` or `dqn --env paddle`"),
        ("dqn --replay-buffer-size 1e12", "lower --replay-buffer-size"),
        ("dqn --replay-buffer-size 10", "lower --memory-warmup-size"),
        ("dqn --init-from nowhere", "nowhere does not exist"),
        ("qmix --config", "expected one argument"),
        ("qmix --scenario 3m --env battle:8m", "both set env"),
        ("qmix --init-acting-only", "without --init-from"),
        ("cluster status --jsno", "did you mean '--json'"),
        ("eval random", "add --env"),
        ("eval heuristic --env gym:CartPole-v1", "no scripted heuristic"),
        ("resume .", "not a run folder"),
        ("replay random --env paddle --output game.avi", ".gif or .mp4"),
        ("board", "no folder logs"),
    ],
)
def test_a_mistake_exits_2_with_one_line_and_leaves_nothing(command, message, tmp_path, capsys):
    assert main(command.split()) == 2
    out, error = capsys.readouterr()
    assert (out, error.count("\n")) == ("", 1)
    assert message in error
    assert not list(tmp_path.iterdir())


def test_an_existing_output_is_left_alone(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert main(["qmix", "--output", str(tmp_path)]) == 2
    assert "never overwritten" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_help_loads_no_heavy_library():
    script = f"""
import contextlib, sys
from parl_apps.cli.main import main
for command in {list(COMMANDS)}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
sys.exit(" ".join({{"paddle", "parl", "numba", "scipy", "matplotlib", "visualdl"}} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=REPOSITORY, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("usage: parl-apps") == len(COMMANDS)


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "train"])
def test_help_ends_with_an_example_that_the_command_takes(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert capsys.readouterr().out.endswith(f"example:\n  parl-apps {EXAMPLES[command]}\n")
    assert read_command(EXAMPLES[command].split()).command == command
