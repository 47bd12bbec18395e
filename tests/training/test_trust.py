"""A stranger is played by another store of trust. Their module leaves a mark when it is imported."""

import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

from parl_apps import api
from parl_apps.cli.main import main
from parl_apps.config import trust
from parl_apps.errors import UserError
from parl_apps.runs.checkpoints import find_checkpoint
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.training import resume as resuming
from parl_apps.training.train import train
from tests.short_runs import SHORT

MODULE = """
import pathlib
import gymnasium
import numpy as np
from parl_apps import api

pathlib.Path(__file__).with_name("imported").touch()

class Game(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)
    def __init__(self, pay=1):
        self.pay = pay
    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}
    def step(self, action):
        return np.zeros(1, np.float32), self.pay, True, False, {}

class Method(api.DQN):
    class Settings(api.Settings):
        rate: float = 1e-7

class Policy:
    def reset(self): ...
    def act(self, obs, mask):
        return 0
"""
GAME = "python:gift:Game"
BRIEF = SHORT["dqn"] | {"steps": 100, "memory_warmup_size": 200}
REFUSAL = "names code that you have not trusted.*--trust-code"


def use(patch, store, modules):
    patch.setenv("XDG_DATA_HOME", str(store))
    patch.setattr(trust, "_accepted", {})
    patch.syspath_prepend(modules)
    sys.modules.pop("gift", None)
    (modules / "imported").unlink(missing_ok=True)


@pytest.fixture(scope="module")
def author(tmp_path_factory):
    home = tmp_path_factory.mktemp("author")
    (home / "gift.py").write_text(MODULE)
    with pytest.MonkeyPatch.context() as patch:
        use(patch, home, home)
        train("dqn", env=GAME, env_args="pay=0.5", algorithm="gift:Method", output=home / "run", **BRIEF)
        train("dqn", env="gym:CartPole-v1", output=home / "plain", **BRIEF)
        patch.setattr("parl_apps.report.certificate.draw_certificate", lambda certificate: None)
        options = {"method": "gre", "m": 20, "sigma": 0.1, "actors": 0, "horizon": 5, "score_range": (0, 5)}
        api.certify("python:gift:Policy", env="gym:CartPole-v1", output=home / "proof", **options)
    return home


@pytest.fixture
def copies(author, tmp_path, monkeypatch):
    """The author's folders, elsewhere, before a user who trusts nothing."""
    for name in ("run", "plain", "proof"):
        shutil.copytree(author / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    use(monkeypatch, tmp_path, author)


def edit_config(run, **changes):
    path = Path(run, "config.yaml")
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | changes))


def edit_policy(run, **changes):
    policy = PolicyFile.read(path := Path(run, "checkpoints", "best.safetensors"))
    replace(policy, settings=policy.settings | changes).write(path)


@pytest.mark.parametrize(
    "command",
    [
        "eval run",
        "eval run/checkpoints/latest.safetensors",
        "eval run --env gym:CartPole-v1",
        "eval proof",
        "replay run --output out.gif",
        "record run --output out.npz",
        "export run --output out",
        "certify run --output out",
        "certify proof --output out",
        "resume run --steps 200",
        "resume seeds",
        "report run --baselines all --output out",
        "dqn --config run --output out",
        "dqn --config run/config.yaml --help",
        "dqn --config alone.yaml --output out",
        "dqn --config extending.yaml --output out",
        "dqn --init-from run --output out",
        "sweep sweep.yaml --output out",
    ],
)
def test_no_command_runs_what_a_stranger_names(author, copies, capsys, command):
    shutil.copy("run/config.yaml", "alone.yaml")
    Path("extending.yaml").write_text("extends: run")
    Path("sweep.yaml").write_text("algorithms: {Theirs: {config: run}}\ngames: [gym:CartPole-v1]")
    shutil.copytree("plain", "seeds/seed-0")
    shutil.copytree("run", "seeds/seed-1")
    Path("seeds/experiment.yaml").write_text("format_version: 2\ntask: dqn\nseeds: [0, 1]")
    assert main(command.split()) == 2
    assert "--trust-code" in capsys.readouterr().err
    assert not (author / "imported").exists() and not list(Path().glob("out*"))


def test_the_flag_is_needed_once(author, copies, monkeypatch):
    with pytest.raises(UserError, match=REFUSAL):
        api.load_policy("run", trust_code="no")
    assert main(["eval", "run", "--episodes", "1", "--Trust_Code"]) == 0
    use(monkeypatch, Path.cwd(), author)
    assert api.evaluate("run", episodes=1)["mean_return"] == 0.5
    assert resuming.resume("run")["env_steps"] == 100
    with pytest.raises(UserError, match=REFUSAL):
        api.load_policy("proof")
    assert api.load_policy("proof", trust_code=True).act(np.zeros(4)) == 0


def test_what_one_made_oneself_may_move_and_what_names_no_code_needs_nothing(author, copies, monkeypatch):
    api.load_policy("plain")
    use(monkeypatch, author, author)
    assert api.evaluate("run", episodes=1)["mean_return"] == 0.5
    api.load_policy("proof")
    assert str(Path.cwd()) not in sys.path


@pytest.mark.parametrize("change", [{"env_args": {"pay": 2}}, {"rate": 0.5}, {"model": "gift:Method2"}])
def test_trust_is_not_lent_to_other_arguments(author, copies, monkeypatch, change):
    use(monkeypatch, author, author)
    edit_config("run", **change)
    edit_policy("run", **change)
    for call in (api.resume, api.load_policy, lambda run: api.evaluate(run, env=GAME)):
        with pytest.raises(UserError, match=REFUSAL):
            call("run")
    assert not (author / "imported").exists()


def test_trust_is_not_lent_to_another_file_of_the_same_name(author, copies, monkeypatch):
    shutil.copy(author / "gift.py", "run")
    use(monkeypatch, author, Path("run").absolute())
    with pytest.raises(UserError, match=r"run/gift\.py.*--trust-code"):
        api.load_policy("run")
    assert not Path("run/imported").exists()


def test_a_submodule_is_located_without_running_its_package(tmp_path, monkeypatch):
    (tmp_path / "parcel").mkdir()
    (tmp_path / "parcel" / "__init__.py").write_text("raise SystemExit")
    (tmp_path / "parcel" / "inner.py").touch()
    monkeypatch.chdir(tmp_path)
    places = [
        trust.NamedCode("", module).place for module in ("parcel.inner", "parcel.none", "nowhere.inner")
    ]
    assert places == [str(tmp_path / "parcel" / "inner.py"), str(tmp_path / "parcel" / "__init__.py"), None]


@pytest.mark.parametrize(
    "change",
    [
        {"env": " Python: gift:Game"},
        {"env": "gym:gift:Any-v0"},
        {"env": "pettingzoo:gift"},
        {"task": "gift:Task"},
        {"init_from": "python:gift:Policy"},
    ],
)
def test_each_way_to_name_a_module_is_seen(author, copies, change):
    edit_config("plain", **change)
    with pytest.raises(UserError, match=REFUSAL):
        api.resume("plain", steps=200)
    assert not (author / "imported").exists()


def test_a_harmless_config_vouches_for_no_other_file(author, copies, monkeypatch):
    summary = json.loads(Path("plain/summary.json").read_text())
    Path("plain/summary.json").write_text(json.dumps(summary | {"task": "gift:Task"}))
    edit_policy("plain", env=GAME)
    api.resume("plain")  # which draws the pictures that are missing
    checkpoint, _ = find_checkpoint(Path("plain/checkpoints"))
    checkpoint["settings"]["algorithm"] = "gift:Method"
    monkeypatch.setattr(resuming, "find_checkpoint", lambda folder: (checkpoint, []))
    with pytest.raises(UserError, match=REFUSAL):
        api.resume("plain", steps=200)
    assert not (author / "imported").exists()


def test_no_program_is_started(copies):
    player = Path("player.x86_64").absolute()
    player.write_text(f"#!/bin/sh\ntouch {player.with_name('started')}\n")
    player.chmod(0o755)
    PolicyFile("ddpg", {"env": f"unity:{player}"}, 0, {"w": np.zeros(1)}).write(Path("gift.safetensors"))
    Path("short.yaml").write_text(f"format_version: 3\ntask: ddpg\nEnv-Path: {player}")
    for call in (lambda: api.evaluate("gift.safetensors"), lambda: api.train("ddpg", config="short.yaml")):
        with pytest.raises(UserError, match=REFUSAL):
            call()
    assert not Path("started").exists()


def test_a_sacred_run_is_a_run_and_a_hand_written_file_is_the_users_word(author, copies):
    Path("1").mkdir()
    Path("1/run.json").write_text("{}")
    theirs = {"learner": "q_learner", "mac": "basic_mac", "env": "gymma", "env_args": {"key": "gift:Any-v0"}}
    Path("1/config.json").write_text(json.dumps(theirs))
    with pytest.raises(UserError, match=REFUSAL):
        api.train("qmix", config="1")
    Path("config.yaml").write_text("algorithm: gift:Method")
    with pytest.raises(SystemExit):
        main(["dqn", "--config", "config.yaml", "--help"])
    assert (author / "imported").exists()


def test_a_child_with_a_store_that_cannot_be_written_goes_on(author, copies, monkeypatch, caplog):
    use(monkeypatch, os.devnull, author)
    api.load_policy("run", trust_code=True)
    assert "cannot record what you trust" in caplog.text
    handed_over = trust.for_a_child()
    use(monkeypatch, Path.cwd(), author)
    trust.inherit(*handed_over)
    api.load_policy("run")
