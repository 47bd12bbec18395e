"""Other projects' arrays as behaviours, without a file or a game."""

from pathlib import Path

import numpy as np

from parl_apps.envs.settings import GameSettings
from parl_apps.interop.lookup import networks_in
from parl_apps.interop.weights.contract import FileSettings
from parl_apps.interop.weights.file import WeightsFile
from parl_apps.policies.load import imported_recipe


def arrays_of(network, prefix=""):
    return {prefix + key: np.array(value.numpy()) for key, value in network.state_dict().items()}


def imported(arrays, spec, kind="PyTorch", **file_settings):
    networks = networks_in(WeightsFile(kind, arrays), Path(), spec, FileSettings(**file_settings))
    return imported_recipe("file", GameSettings(env=spec.name), spec, networks)
