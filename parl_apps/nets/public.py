"""What `api.nets` offers."""

from parl_apps.nets.dense import MLP, Linear
from parl_apps.nets.gru import GRU
from parl_apps.nets.tensors import plain_forms
from parl_apps.nets.trainable import Trainable, training_mode

__all__ = ["GRU", "MLP", "Linear", "Trainable", "plain_forms", "training_mode"]
