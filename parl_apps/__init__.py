"""Train, evaluate and certify reinforcement-learning agents on PARL and PaddlePaddle."""

import zlib

__version__ = "0.1.0"

# Paddle 2.6 exports zlib functions of its own. The system's zlib crashes on them, unless it was used first.
zlib.decompress(zlib.compress(b"0"))
