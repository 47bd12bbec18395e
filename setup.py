"""Adds two things to the package that pyproject.toml cannot: the presets, and a copy of PARL.

PARL pins versions of grpcio, pyzmq and protobuf that do not install beside Paddle, though its code runs on
current ones. So its official wheel, licence included, is unpacked into parl_apps/_bundled at build time.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent


def bundle_parl(target: Path) -> None:
    with tempfile.TemporaryDirectory() as download:
        pip_install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--no-user"]
        pinned = ["--require-hashes", "-r", str(ROOT / "requirements" / "parl.txt")]
        subprocess.run([*pip_install, *pinned, "--target", download], check=True)
        # bin/xparl would start a cluster without our adaptations.
        shutil.copytree(download, target, ignore=shutil.ignore_patterns("bin"), dirs_exist_ok=True)


class BuildWithParl(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            bundle_parl(ROOT / "parl_apps" / "_bundled")
        else:
            package = Path(self.build_lib) / "parl_apps"
            bundle_parl(package / "_bundled")
            shutil.copytree(ROOT / "configs", package / "configs", dirs_exist_ok=True)


setup(cmdclass={"build_py": BuildWithParl})
