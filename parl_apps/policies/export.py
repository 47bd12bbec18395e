"""A trained policy for use outside this package."""

import tempfile
import warnings
from pathlib import Path

import numpy as np

from parl_apps.errors import UserError, unknown_name
from parl_apps.policies.recipe import PolicyRecipe, open_policy
from parl_apps.runs.files import check_file_is_new, whole_file
from parl_apps.runs.weights_files import write_torch


def _write_inference_model(recipe: PolicyRecipe, folder: Path) -> None:
    from parl_apps.runtime.backend import paddle

    layer, inputs = recipe.build_agent().for_inference(recipe.spec)
    signature = [paddle.static.InputSpec([None, *shape], "float32", name) for name, shape in inputs.items()]
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # remarks on Paddle's own tracing
        unfinished = Path(scratch) / folder.name
        paddle.jit.save(layer, str(unfinished / "policy"), signature)
        unfinished.rename(folder)


def _write_pymarl_agent(recipe: PolicyRecipe, path: Path) -> None:
    if recipe.task != "qmix" or recipe.settings.model:
        raise UserError(
            f"PyMARL reads only the stock qmix agent, which {recipe.source} is not; use --format paddle"
        )
    from parl_apps.policies.pymarl import export_arrays

    arrays = export_arrays(recipe.weights)
    if path.suffix.lower() == ".npz":
        with whole_file(path) as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
    else:
        write_torch(arrays, path)


# Format -> its writer, and its default name in the run's folder.
FORMATS = {"paddle": (_write_inference_model, "inference"), "pymarl": (_write_pymarl_agent, "agent.th")}


def export(run: str | Path, *, format: str = "paddle", output: str | Path | None = None) -> Path:
    """Write a run's best policy to a new file or folder, and return its path."""
    if format.lower() not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    write, default_name = FORMATS[format.lower()]
    recipe, source = open_policy(run, {}), Path(run).expanduser()
    path = (
        Path(output).expanduser() if output else (source if source.is_dir() else source.parent) / default_name
    )
    check_file_is_new(path)
    write(recipe, path)
    return path
