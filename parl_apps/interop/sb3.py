"""Stable-Baselines3's zip: a PyTorch state dict, beside settings that name its activation."""

import io
import json
import zipfile

from parl_apps.interop import state_dicts
from parl_apps.interop.weights.file import Refused, WeightsFile, open_zip

POLICY = "policy.pth"
_SETTINGS = "data"
_MAX_SETTINGS_BYTES = 16 * 1024 * 1024


def read(archive: zipfile.ZipFile) -> WeightsFile:
    """Its settings are JSON; the pickles quoted in them stay text."""
    policy = io.BytesIO(archive.read(POLICY))
    is_zipped = policy.getvalue().startswith(b"PK")
    arrays = (state_dicts.in_zip(open_zip(policy)) if is_zipped else state_dicts.in_pickle(policy)).arrays
    if _SETTINGS not in archive.namelist():
        return WeightsFile("Stable-Baselines3", arrays)
    if archive.getinfo(_SETTINGS).file_size > _MAX_SETTINGS_BYTES:
        raise Refused(f"holds settings over the limit of {_MAX_SETTINGS_BYTES // 2**20} MiB")
    options = json.loads(archive.read(_SETTINGS)).get("policy_kwargs", {})
    if not options.get("normalize_images", True):
        raise Refused("was trained with normalize_images=False; only frames scaled to [0, 1] are supported")
    default = "Tanh" if any(name.startswith("mlp_extractor.") for name in arrays) else "ReLU"
    activation = str(options.get("activation_fn", default)).rpartition(".")[2].strip("'>")
    return WeightsFile("Stable-Baselines3", arrays, activation[:80])
