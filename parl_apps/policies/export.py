"""A trained policy for use outside this package."""

import io
import logging
import shlex
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from parl_apps.errors import RunError, UserError, unknown_name
from parl_apps.interop.weights.files import torch_bytes
from parl_apps.policies.load import PolicyRecipe, open_policy, weights_path
from parl_apps.runs.files import check_file_is_new, write_all
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.runtime.device import select_device
from parl_apps.runtime.signals import postponed

FORMATS = ("paddle", "pymarl")
_log = logging.getLogger(__name__)


def _inference_files(recipe: PolicyRecipe, device: str) -> dict[str, bytes]:
    from parl_apps.runtime.backend import paddle

    select_device(device)
    layer, inputs = recipe.behaviour().for_inference(recipe.spec)
    signature = [paddle.static.InputSpec([None, *shape], "float32", name) for name, shape in inputs.items()]
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # remarks on Paddle's own tracing
        paddle.jit.save(layer, f"{scratch}/policy", signature)
        # Paddle says nothing when a write fails, so what it wrote is read back.
        try:
            paddle.jit.load(f"{scratch}/policy")
        except Exception:
            raise RunError(f"Paddle could not write the model in {scratch}; is that disk full?") from None
        return {path.name: path.read_bytes() for path in Path(scratch).iterdir()}


def _steps_trained(source: Path) -> int:
    policy = PolicyFile.read(weights_path(str(source)))
    return policy.env_steps if policy else 0


def _pymarl_files(recipe: PolicyRecipe, source: Path, path: Path, chosen: bool) -> dict[Path, bytes]:
    """The first is the agent. `path` is a file's, or a new folder's if it has no suffix."""
    if recipe.task != "qmix" or recipe.settings.model:
        raise UserError(
            f"PyMARL reads only the stock qmix agent, which {recipe.source} is not; use --format paddle"
        )
    from parl_apps.interop.pymarl.agent import export_arrays
    from parl_apps.interop.pymarl.checkpoint import AGENT_FILE, checkpoint_files

    arrays: dict[str, Any] = export_arrays(recipe.weights)
    if path.suffix.lower() == ".npz":
        np.savez(packed := io.BytesIO(), **arrays)
        return {path: packed.getvalue()}
    if path.suffix and path.name != AGENT_FILE:
        return {path: torch_bytes(arrays)}
    files = checkpoint_files(recipe.weights, recipe.settings)
    if chosen and path.name == AGENT_FILE:
        return {path.with_name(name): content for name, content in files.items()}
    # PyMARL looks in `checkpoint_path` for folders named by a number of steps.
    folder = (path if chosen else path.with_name("pymarl")) / str(_steps_trained(source))
    alone = {} if chosen else {path: files[AGENT_FILE]}
    return alone | {folder / name: content for name, content in files.items()}


def _say_how_to_load(recipe: PolicyRecipe, last_file: Path) -> None:
    from parl_apps.interop.pymarl.checkpoint import pymarl_arguments

    if last_file.name == "opt.th" and last_file.parent.name.isdigit():
        where = shlex.quote(f"checkpoint_path={last_file.absolute().parents[1]}")
        map_name = shlex.quote(f"env_args.map_name={recipe.spec.name.partition(':')[2]}")
        settings = recipe.settings
        project = "PyMARL2" if settings.use_layer_norm else "PyMARL" if settings.use_rnn else "EPyMARL"
        _log.info("In %s: src/main.py %s %s %s", project, pymarl_arguments(settings), map_name, where)


def export(
    run: str | Path, *, format: str = "paddle", output: str | Path | None = None, device: str = "auto"
) -> Path:
    """Write a run's best policy to new files. Returns Paddle's folder, or the file of PyMARL's agent."""
    if format.lower() not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    recipe, source, for_paddle = open_policy(run, {}), Path(run).expanduser(), format.lower() == "paddle"
    beside_the_run = (source if source.is_dir() else source.parent) / (
        "inference" if for_paddle else "agent.th"
    )
    if recipe.acting_only and recipe.task == "qmix":
        recipe = replace(recipe, settings=recipe.settings.model_copy(update={"mixer": "none"}))
    path = Path(output).expanduser() if output else beside_the_run
    check_file_is_new(path)
    if for_paddle:
        files = {path / name: content for name, content in _inference_files(recipe, device.lower()).items()}
    else:
        files = _pymarl_files(recipe, source, path, chosen=bool(output))
    for taken in filter(Path.exists, files):
        check_file_is_new(taken)
    with postponed():
        write_all(files)
    if not for_paddle:
        _say_how_to_load(recipe, list(files)[-1])
    return path if for_paddle else next(iter(files))
