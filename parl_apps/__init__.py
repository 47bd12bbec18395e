"""Train, evaluate and certify reinforcement-learning agents on PARL and PaddlePaddle."""

__version__ = "0.1.0"
