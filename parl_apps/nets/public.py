"""What `api.nets` offers."""

from parl_apps.nets.any_map_agent import AnyMapAgent
from parl_apps.nets.any_map_values import AnyMapCritic, AnyMapMixer
from parl_apps.nets.autograd import plain_forms
from parl_apps.nets.categorical import categorical
from parl_apps.nets.dense import MLP, Linear
from parl_apps.nets.entity_agent import EntityAgent
from parl_apps.nets.gru import GRU
from parl_apps.nets.imitation import imitation_loss, softmax_weights
from parl_apps.nets.layer_norm import LayerNorm
from parl_apps.nets.losses import chosen, clipped_loss, masked_td_loss, value_loss
from parl_apps.nets.messages import Messages, attention
from parl_apps.nets.mixer import HyperMixer
from parl_apps.nets.moments import Moments
from parl_apps.nets.recurrent_agent import RecurrentAgent
from parl_apps.nets.returns import advantages, best_actions, lambda_returns
from parl_apps.nets.trainable import Trainable, training_mode
from parl_apps.nets.unit_attention import UnitAttention
from parl_apps.nets.units import UnitEncoder

__all__ = [
    "GRU",
    "MLP",
    "AnyMapAgent",
    "AnyMapCritic",
    "AnyMapMixer",
    "EntityAgent",
    "HyperMixer",
    "LayerNorm",
    "Linear",
    "Messages",
    "Moments",
    "RecurrentAgent",
    "Trainable",
    "UnitAttention",
    "UnitEncoder",
    "advantages",
    "attention",
    "best_actions",
    "categorical",
    "chosen",
    "clipped_loss",
    "imitation_loss",
    "lambda_returns",
    "masked_td_loss",
    "plain_forms",
    "softmax_weights",
    "training_mode",
    "value_loss",
]
