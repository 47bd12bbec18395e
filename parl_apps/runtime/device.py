"""Where the learner computes."""

from typing import Literal

from parl_apps.errors import UserError, unknown_name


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
    return None


def select_device(choice: str) -> Literal["cpu", "gpu"]:
    """Make `auto`, `cpu` or `gpu` Paddle's default device. `auto` takes a GPU if Paddle can use one."""
    from parl_apps.runtime.backend import paddle  # as above

    if choice not in ("auto", "cpu", "gpu"):
        raise unknown_name("device", choice, ("auto", "cpu", "gpu"))
    if choice == "gpu" and (obstacle := gpu_obstacle()):
        raise UserError(f"cannot use --device gpu: {obstacle}")
    device: Literal["cpu", "gpu"] = "cpu" if choice == "cpu" or gpu_obstacle() else "gpu"
    paddle.set_device(device)
    return device
