"""What is installed and found, and what to do about each gap."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from typing import Any, Literal

import numpy as np

from parl_apps import __version__
from parl_apps.envs.adapters.starcraft.install import find_problem, game_folder
from parl_apps.errors import RunError, UserError, pip_command
from parl_apps.runtime.device import gpu_obstacle, select_device

_PIP = pip_command()
_LIBRARIES = ("numpy", "numba", "visualdl", "gymnasium", "pettingzoo")
# What an extra is for -> the distributions it needs, and what to ask pip for.
_EXTRAS = {
    "atari:": (("ale-py",), "ale-py"),
    "unity:": (("grpcio", "mlagents-envs"), "grpcio mlagents-envs==0.28.0 'protobuf<3.21'"),
    "PyTorch files": (("torch",), "torch"),
    "ODIS's files": (("h5py",), "h5py"),
}


@dataclass(frozen=True)
class Finding:
    name: str
    state: Literal["ok", "absent", "broken"]
    """`absent` is something optional; `broken` stops training, and makes the command exit 1."""
    detail: str


def doctor(device: str = "auto") -> Iterator[Finding]:
    """Check the installation. Yields the findings one by one, each with `name`, `state` and `detail`."""
    yield Finding("parl-apps", "ok", __version__)
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    yield Finding("Python", "ok", f"{platform.python_version()} at {sys.executable} ({machine})")
    for name in _LIBRARIES:
        version = _version(name)
        yield Finding(name, "ok" if version else "broken", version or f"missing: {_PIP} install {name}")
    yield from _paddle(device)
    yield _xparl()
    yield from _games()


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _paddle(choice: str) -> Iterator[Finding]:
    if _version("paddlepaddle") and _version("paddlepaddle-gpu"):
        mend = f"{_PIP} uninstall paddlepaddle paddlepaddle-gpu, then install one of them"
        yield Finding("Paddle", "broken", f"its CPU and GPU builds have overwritten each other: {mend}")
        return
    try:
        from parl_apps.runtime.backend import paddle, parl  # takes seconds, and may be broken
    except (ImportError, OSError, UserError) as error:
        yield Finding("Paddle", "broken", f"it or PARL does not load ({error}); install parl-apps again")
        return
    build = f"CUDA {paddle.version.cuda()}" if paddle.is_compiled_with_cuda() else "CPU"
    yield Finding("Paddle", "ok", f"{paddle.__version__}, {build} build")
    yield Finding("PARL", "ok", parl.__version__)

    cards, obstacle = _nvidia_cards(), gpu_obstacle()
    yield Finding("GPU", "absent" if obstacle else "ok", f"{cards}; {obstacle}" if obstacle else cards)
    try:
        device = select_device(choice, pixels=True).upper()  # any GPU that `auto` could take is tried
        if wrong := _wrong_results(paddle):
            mend = "this build of Paddle does not suit it; see docs/install.md"
            yield Finding("Device", "broken", f"the {device} gets {' and '.join(wrong)} wrong: {mend}")
        else:
            yield Finding(
                "Device", "ok", f"the {device}'s convolution, matrix product and eigh match NumPy's"
            )
    except UserError as error:
        yield Finding("Device", "broken", str(error))
    except (RuntimeError, OSError, ValueError) as error:
        mend = (
            "a GPU build needs the CUDA toolkit and cuDNN that it was built for; --device cpu needs neither"
        )
        yield Finding("Device", "broken", f"{' '.join(str(error).split())[:300]}; {mend}")


def _wrong_results(paddle: Any) -> list[str]:
    """A GPU runs each by a library of its own. A kernel that the card cannot run may fail in silence."""
    image = np.random.default_rng(0).standard_normal((16, 16), np.float32)
    kernel, symmetric, tensor = image[:3, :3].copy(), image + image.T, paddle.to_tensor
    windows = np.lib.stride_tricks.sliding_window_view(image, kernel.shape)
    convolved = paddle.nn.functional.conv2d(tensor(image[None, None]), tensor(kernel[None, None]))
    results = {
        "a convolution": (convolved, (windows * kernel).sum((2, 3))),
        "a matrix product": (paddle.matmul(tensor(image), tensor(symmetric)), image @ symmetric),
        "eigh": (paddle.linalg.eigh(tensor(symmetric))[0], np.linalg.eigvalsh(symmetric)),
    }
    # Recent cards multiply with ten bits of mantissa.
    return [name for name, (got, right) in results.items() if not np.allclose(got.numpy(), right, atol=0.05)]


def _nvidia_cards() -> str:
    if not shutil.which("nvidia-smi"):
        return "no NVIDIA driver found"
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return ", ".join(answer.stdout.splitlines()) if answer.returncode == 0 else "nvidia-smi finds no GPU"


def _xparl() -> Finding:
    try:
        from parl_apps.rollout.pool import open_pool  # needs NumPy, which may be broken

        with open_pool(lambda: abs, actors=1) as pool:
            pool.submit([-1])
            pool.gather()
    except (ImportError, UserError, RunError) as error:
        return Finding("xparl", "broken", f"{error}; --actors 0 trains without it")
    return Finding("xparl", "ok", "a cluster on loopback started, and its actor answered")


def _games() -> Iterator[Finding]:
    yield Finding("built in", "ok", "battle:MAP, tennis, paddle and gym:ID")
    for package in ("smac", "smacv2"):
        problem = find_problem(package)
        yield Finding(
            f"{package}:", "absent" if problem else "ok", problem or f"StarCraft II at {game_folder()}"
        )
    if _version("pygame") and _version("pygame-ce"):
        mend = f"{_PIP} uninstall pygame pygame-ce && {_PIP} install pygame-ce"
        yield Finding("pygame", "absent", f"pygame and pygame-ce have overwritten each other: {mend}")
    for purpose, (distributions, requirement) in _EXTRAS.items():
        versions = {name: _version(name) for name in distributions}
        if all(versions.values()):
            yield Finding(purpose, "ok", ", ".join(f"{name} {version}" for name, version in versions.items()))
        else:
            yield Finding(purpose, "absent", f"{_PIP} install {requirement}")
