"""What `api.nets` offers."""

from parl_apps.nets.categorical import categorical
from parl_apps.nets.dense import MLP, Linear
from parl_apps.nets.gru import GRU
from parl_apps.nets.tensors import plain_forms
from parl_apps.nets.trainable import Trainable, training_mode
from parl_apps.nets.units import UnitEncoder

__all__ = ["GRU", "MLP", "Linear", "Trainable", "UnitEncoder", "categorical", "plain_forms", "training_mode"]
