"""A trained policy for use outside this package."""

import logging
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

from parl_apps.config import trust
from parl_apps.envs.several_maps import short_name
from parl_apps.errors import RunError, UserError, unknown_name
from parl_apps.interop.pymarl.checkpoint import AGENT_FILE, TARGETS, exported_files, how_to_load, target_for
from parl_apps.policies.load import PolicyRecipe, open_policy, weights_path
from parl_apps.runs.files import check_file_is_new, write_all
from parl_apps.runs.policy_file import PolicyFile
from parl_apps.runtime.device import select_device
from parl_apps.runtime.signals import postponed

FORMATS = ("paddle", *TARGETS)
_log = logging.getLogger(__name__)


def _inference_files(recipe: PolicyRecipe, device: str) -> dict[str, bytes]:
    from parl_apps.runtime.backend import paddle  # slow to load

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


def _pymarl_files(
    recipe: PolicyRecipe, format: str, output: Path | None, run: Path
) -> tuple[dict[Path, bytes], str | None]:
    """Also the command that loads them."""
    is_stock = recipe.task == "qmix" and not recipe.settings.model and recipe.settings.agent != "any-map"
    if not is_stock or recipe.settings.messages != "none":
        raise UserError(
            f"PyMARL reads only the stock qmix agent, which {recipe.source} is not; use --format paddle"
        )
    policy = PolicyFile.read(weights_path(recipe.source))
    target, env_steps = target_for(format, recipe.settings), policy.env_steps if policy else 0
    files = exported_files(recipe.weights, recipe.settings, target, env_steps, output, run)
    return files, how_to_load(list(files)[-1], recipe.settings, target, recipe.spec.name)


@trust.takes_trust_code
def export(
    run: str | Path,
    *,
    format: str = "paddle",
    output: str | Path | None = None,
    device: str = "auto",
    env: str | None = None,
) -> Path:
    """Write a run's best policy to new files. Returns Paddle's folder, or the file of PyMARL's agent.

    A model has one game's shapes: those of `env`, or else the run's. Several maps get a subfolder each.
    """
    if format.lower() not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    recipe, source, for_paddle = (
        open_policy(run, {"env": env} if env else {}),
        Path(run).expanduser(),
        format.lower() == "paddle",
    )
    if recipe.task == "qmix" and (recipe.acting_only or recipe.settings.gives_logits):
        recipe = replace(recipe, settings=recipe.settings.model_copy(update={"mixer": "none"}))
    folder = source if source.is_dir() else source.parent
    path = Path(output).expanduser() if output else folder / ("inference" if for_paddle else AGENT_FILE)
    check_file_is_new(path)
    if for_paddle:
        files = {
            path / (short_name(each.spec) if recipe.spec.maps else "") / name: content
            for each in recipe.on_each_map()
            for name, content in _inference_files(each, device.lower()).items()
        }
    else:
        files, command = _pymarl_files(recipe, format.lower(), path if output else None, folder)
    for taken in filter(Path.exists, files):
        check_file_is_new(taken)
    with postponed():
        write_all(files)
    if for_paddle:
        return path
    if command:
        _log.info("%s", command)
    return next(iter(files))
