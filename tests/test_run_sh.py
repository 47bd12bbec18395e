"""run.sh's decisions, with a stand-in for `python -m venv` and pip, so that nothing is downloaded."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.runtime.probes import REPOSITORY, eventually
from tools import compile_learner

PYTHON = r"""#!/bin/bash
venv=$(dirname "$(dirname "$0")")
case "$*" in
*realpath*) command -v python3 ;;
*version_info*) exit "${UNSUPPORTED:-0}" ;;
-c*) exec "$REAL_PYTHON" "$@" ;;
"-m venv --clear "*)
    echo "venv $(basename "$4")" >>"$DIARY"
    rm -rf "$4" && mkdir -p "$4/bin" && cp "$0" "$4/bin/python" ;;
*--editable*)
    mkdir -p "$venv/../parl_apps/_bundled"
    printf '%s\n' '#!/bin/bash' 'printf "%s\n" "$0" "$PWD" "$PARL_APPS_LOGS" "$@"' >"$venv/bin/parl-apps"
    chmod +x "$venv/bin/parl-apps" ;;
"-m pip install"*most.txt)
    cat "${@: -1}" >>"$DIARY.pins"
    sleep "${OTHER_PIP_SECONDS:-0}"
    exit "${OTHER_PIP_STATUS:-0}" ;;
"-m pip install"*)
    cat "${@: -3:1}" >>"$DIARY.pins"
    echo "pip $(basename "${*: -1}")" | tee -a "$DIARY"
    sleep "${PIP_SECONDS:-0}"
    exit "${PIP_STATUS:-0}" ;;
esac
"""


def is_sleep(process):
    with suppress(psutil.NoSuchProcess):
        return process.name() == "sleep" and process.status() != psutil.STATUS_ZOMBIE


class Checkout:
    def __init__(self, folder):
        self.root, self.elsewhere, self._diary = folder / "a clone", folder / "bin", folder / "diary"
        shutil.copytree(REPOSITORY / "requirements", self.root / "requirements")
        for name in ("run.sh", "pyproject.toml"):
            shutil.copy(REPOSITORY / name, self.root)
        self.elsewhere.mkdir()
        self._diary.touch()
        self.add_program("python3", PYTHON)
        self.add_program("nvidia-smi", "#!/bin/sh\nexit 9")
        self.add_program("uname", "#!/bin/sh\necho Linux x86_64")

    def add_program(self, name, text):
        (self.elsewhere / name).write_text(text)
        (self.elsewhere / name).chmod(0o755)

    def start(self, *arguments, **env):
        env = {
            "PATH": f"{self.elsewhere}:{os.defpath}",
            "DIARY": self._diary,
            "REAL_PYTHON": sys.executable,
            **env,
        }
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = ["bash", "../a clone/run.sh", *arguments]
        return subprocess.Popen(command, cwd=self.elsewhere, env=env, start_new_session=True, **pipes)

    def run(self, *arguments, **env):
        output, errors = self.start(*arguments, **env).communicate()
        return output.splitlines(), errors

    def sleepers(self, run):
        return [each for each in psutil.Process(run.pid).children(True) if is_sleep(each)]

    def installs(self):
        return self._diary.read_text().splitlines()


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path.resolve())


def test_it_installs_once_and_runs_in_the_callers_folder(checkout):
    expected = [
        f"{checkout.root}/.venv/bin/parl-apps",
        str(checkout.elsewhere),
        f"{checkout.root}/logs",
        "a b",
    ]
    output, errors = checkout.run("a b")
    assert output == expected
    assert "Setting up" in errors
    assert checkout.run("a b") == (expected, "")
    assert checkout.installs() == ["venv .venv", "pip cpu.txt"]


def test_new_pins_keep_what_the_user_added(checkout):
    checkout.run()
    (checkout.root / "requirements" / "cpu.txt").write_text("paddlepaddle==9")
    checkout.run()
    assert checkout.installs() == ["venv .venv", "pip cpu.txt", "pip cpu.txt"]


def test_an_install_that_was_killed_or_failed_starts_again(checkout):
    with checkout.start(PIP_SECONDS="60") as killed:
        assert eventually(lambda: "pip cpu.txt" in checkout.installs())
        os.killpg(killed.pid, signal.SIGKILL)
    output, errors = checkout.run("qmix", PIP_STATUS="1")
    assert not output
    assert "the install failed" in errors
    assert checkout.run("qmix")[0][-1] == "qmix"
    assert checkout.installs() == ["venv .venv", "pip cpu.txt"] * 3


def test_ctrl_c_leaves_no_installer_running(checkout):
    with checkout.start(PIP_SECONDS="60", OTHER_PIP_SECONDS="60") as stopped:
        assert eventually(lambda: len(checkout.sleepers(stopped)) == 2)
        sleepers = checkout.sleepers(stopped)
        os.killpg(stopped.pid, signal.SIGINT)
        assert eventually(lambda: not any(map(is_sleep, sleepers)))


def test_the_two_installers_take_every_pin_once_and_either_can_fail(checkout, tmp_path):
    assert "the install failed" in checkout.run("qmix", OTHER_PIP_STATUS="1")[1]
    pins = (REPOSITORY / "requirements" / "common.txt").read_text().splitlines()
    assert sorted((tmp_path / "diary.pins").read_text().splitlines()) == sorted(pins)


def test_first_runs_at_once_share_one_install(checkout):
    runs = [checkout.start("qmix", PIP_SECONDS="0.5") for _ in range(3)]
    assert [run.communicate()[0].splitlines()[-1] for run in runs] == ["qmix"] * 3
    assert checkout.installs() == ["venv .venv", "pip cpu.txt"]


def test_the_gpu_build_needs_a_gpu_and_has_its_own_environment(checkout):
    assert "/.venv/" in checkout.run("qmix", "--device", "gpu")[0][0]
    checkout.add_program("nvidia-smi", "#!/bin/sh\necho 8.9")
    for flags in (["--device", "gpu"], ["--device=GPU"]):
        assert "/.venv-gpu/" in checkout.run("qmix", *flags)[0][0]
    assert "/.venv/" in checkout.run("qmix", "--output", "gpu")[0][0]
    (checkout.elsewhere / "runs" / "seed-0").mkdir(parents=True)
    (checkout.elsewhere / "runs" / "seed-0" / "config.yaml").write_text("seed: 0\ndevice: gpu\n")
    (checkout.elsewhere / "on.yaml").write_text("settings: {steps: 5, device: GPU}\n")
    (checkout.elsewhere / "off.yaml").write_text("settings:\n  # device: gpu\n")
    assert "/.venv/" in checkout.run("sweep", "off.yaml")[0][0]
    assert "/.venv-gpu/" in checkout.run("sweep", "off.yaml", "--device", "gpu")[0][0]
    for command in (
        "resume runs",
        "resume --json runs/seed-0",
        "qmix --config=runs/seed-0/config.yaml",
        "qmix --config runs/seed-0",
        "sweep on.yaml",
    ):
        assert "/.venv-gpu/" in checkout.run(*command.split())[0][0]
        assert "/.venv/" in checkout.run(*command.split(), "--device", "cpu")[0][0]
    assert checkout.installs() == ["venv .venv", "pip cpu.txt", "venv .venv-gpu", "pip gpu.txt"]


@pytest.mark.parametrize(
    ("machine", "cards", "refusal"),
    [
        ("Linux x86_64", "9.0", "has 9.0; use --device cpu, or for a newer card Paddle's 3.x GPU build"),
        ("Linux x86_64", "12.0 6.0", "has 12.0, 6.0;"),
        ("Linux aarch64", "8.7", "on x86-64 only"),
        ("Darwin x86_64", "", "Apple silicon, and this is Darwin x86_64"),
        ("Linux x86_64", "10.0 6.1", ""),
        ("Linux aarch64", "", ""),
    ],
)
def test_a_machine_that_the_wheels_cannot_run_is_refused_before_the_install(
    checkout, machine, cards, refusal
):
    checkout.add_program("uname", f"#!/bin/sh\necho {machine}")
    if cards:
        checkout.add_program("nvidia-smi", f"#!/bin/sh\nprintf '%s\\n' {cards}")
    with checkout.start("qmix", "--device", "gpu") as process:
        assert refusal in process.communicate()[1]
    assert (process.returncode, bool(checkout.installs())) == ((2, False) if refusal else (0, True))


def test_an_unsupported_python_is_named(checkout):
    assert "PYTHON=python3 is not Python 3.10 to 3.13" in checkout.run(PYTHON="python3", UNSUPPORTED="1")[1]
    assert not checkout.installs()


def test_set_up_reaches_an_update_of_the_learner():
    """run.sh ignores its failure, which would only make the first run slow."""
    assert compile_learner.main()["train_grad_norm"] > 0
