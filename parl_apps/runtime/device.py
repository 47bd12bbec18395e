"""Where a network computes."""

from collections.abc import Callable
from typing import Literal

from parl_apps.errors import UserError, unknown_name

LARGE_MODEL_WEIGHTS = 1_000_000
"""A small network's whole update takes less time on a CPU than Paddle takes to launch its GPU kernels."""


def gpu_obstacle() -> str | None:
    """Why Paddle cannot use a GPU here and what to do about it, or None if it can."""
    from parl_apps.runtime.backend import paddle  # takes seconds, so not before it is needed

    if not paddle.is_compiled_with_cuda():
        return (
            "the installed Paddle is the CPU build; on a machine with an NVIDIA GPU, "
            "`bash run.sh COMMAND --device gpu` sets up the GPU build"
        )
    if paddle.device.cuda.device_count() == 0:
        return "Paddle finds no GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
    major, minor = paddle.device.cuda.get_device_capability(0)
    # PyPI's build holds machine code for these cards alone. On others Paddle only logs a warning.
    is_pypis = paddle.__version__.startswith("2.") and paddle.version.cuda().startswith("11.")
    if is_pypis and not (6, 1) <= (major, minor) < (9, 0):
        return (
            "this build of Paddle runs cards of compute capability 6.1 to 8.9, and this one has "
            f"{major}.{minor}; a newer card needs Paddle's 3.x GPU build, as docs/install.md shows"
        )
    return None


def select_device(
    choice: str, *, pixels: bool = False, count_weights: Callable[[], int] = lambda: 0
) -> Literal["cpu", "gpu"]:
    """Make `auto`, `cpu` or `gpu` Paddle's default device. `auto` takes a GPU for pixels or a large model."""
    from parl_apps.runtime.backend import paddle  # as above

    if choice not in ("auto", "cpu", "gpu"):
        raise unknown_name("device", choice, ("auto", "cpu", "gpu"))
    if choice == "gpu" and (obstacle := gpu_obstacle()):
        raise UserError(f"cannot use --device gpu: {obstacle}")
    if choice == "auto" and not gpu_obstacle() and (pixels or count_weights() >= LARGE_MODEL_WEIGHTS):
        choice = "gpu"
    device: Literal["cpu", "gpu"] = "gpu" if choice == "gpu" else "cpu"
    paddle.set_device(device)
    return device
