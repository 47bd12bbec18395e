"""A trained policy in another project's format."""

from pathlib import Path

import numpy as np

from parl_apps.errors import UserError, unknown_name
from parl_apps.runs.files import check_file_is_new, whole_file
from parl_apps.runs.weights_files import write_torch
from parl_apps.training.policies import open_policy

FORMATS = ("pymarl",)


def export(run: str | Path, *, format: str, output: str | Path | None = None) -> Path:
    """Write a run's best policy to a new file, and return its path.

    `pymarl` is PyMARL's `agent.th`, which needs PyTorch; an `output` ending in `.npz` holds the same arrays.
    """
    if format.lower() not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    recipe = open_policy(run, {})
    if recipe.task != "qmix":
        raise UserError(f"only a qmix policy can be written for PyMARL, and {run} is a {recipe.task} policy")
    source = Path(run).expanduser()
    path = (
        Path(output).expanduser() if output else (source if source.is_dir() else source.parent) / "agent.th"
    )
    check_file_is_new(path)

    from parl_apps.tasks.qmix.pymarl import export_arrays

    arrays = export_arrays(recipe.weights)
    if path.suffix.lower() == ".npz":
        with whole_file(path) as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
    else:
        write_torch(arrays, path)
    return path
