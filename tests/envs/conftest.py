"""Stand-ins for the games that cannot run in a test."""

import importlib
import json
import shlex
import shutil
import sys
import time
from pathlib import Path

import psutil
import pytest

STAND_INS = Path(__file__).parent / "adapters" / "stand_ins"
REPOSITORY = Path(__file__).parents[2]


def _running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class _Launcher:
    def all_gone(self):
        deadline = time.monotonic() + 10
        while any(map(_running, self.pids())) and time.monotonic() < deadline:
            time.sleep(0.05)
        return not any(map(_running, self.pids()))


class UnityBuilds(_Launcher):
    def __init__(self, folder):
        self.folder, self.record = folder, folder / "launches"
        self.record.mkdir()

    def write(self, protocol="api4", **options):
        """Makes a build and returns its `--env` name."""
        if protocol == "current":
            pytest.importorskip("mlagents_envs")
        options = json.dumps({"protocol": protocol, "record": str(self.record), **options})
        command = shlex.join([sys.executable, str(STAND_INS / "unity_player.py"), options])
        program = self.folder / "My Tennis" / "Tennis.x86_64"
        program.parent.mkdir(exist_ok=True)
        program.write_text(f'#!/bin/sh\nPYTHONPATH={shlex.quote(str(REPOSITORY))} exec {command} "$@"\n')
        program.chmod(0o755)
        return f"unity:{program}"

    def pids(self):
        return [int(file.name) for file in self.record.iterdir()]

    def flags(self):
        return [json.loads(file.read_text()) for file in self.record.iterdir()]


@pytest.fixture
def unity(tmp_path):
    pytest.importorskip("grpc")
    builds = UnityBuilds(tmp_path)
    yield builds
    assert builds.all_gone()


class StarCraft(_Launcher):
    def __init__(self, folder):
        self.packages, self.game = folder / "packages", folder / "StarCraftII"
        for package in ("smac", "smacv2"):
            maps = self.packages / package / "env" / "starcraft2" / "maps"
            maps.mkdir(parents=True)
            (self.packages / package / "__init__.py").touch()
            shutil.copy(STAND_INS / "starcraft.py", maps / "smac_maps.py")
            shutil.copy(STAND_INS / "starcraft.py", self.packages / package / "env" / "__init__.py")
        for name in (
            "Versions/Base75689/SC2_x64",
            "Maps/SMAC_Maps/3m.SC2Map",
            "Maps/SMAC_Maps/32x32_flat.SC2Map",
        ):
            (self.game / name).parent.mkdir(parents=True, exist_ok=True)
            (self.game / name).touch()
        (self.game / "faults").mkdir()
        (self.game / "events").touch()

    def set_off(self, fault):
        (self.game / "faults" / fault).touch()

    def events(self, kind):
        events = map(json.loads, (self.game / "events").read_text().splitlines())
        return [event for event in events if event["event"] == kind]

    def pids(self):
        return [pid for launch in self.events("launch") for pid in launch["pids"]]


def _forget_smac():
    for name in [name for name in sys.modules if name.partition(".")[0] in ("smac", "smacv2")]:
        del sys.modules[name]
    importlib.invalidate_caches()


@pytest.fixture
def starcraft(tmp_path, monkeypatch):
    installed = StarCraft(tmp_path)
    monkeypatch.setenv("SC2PATH", str(installed.game))
    monkeypatch.setenv("PYTHONPATH", str(installed.packages), prepend=":")
    monkeypatch.syspath_prepend(installed.packages)
    _forget_smac()
    yield installed
    _forget_smac()
    assert installed.all_gone()
