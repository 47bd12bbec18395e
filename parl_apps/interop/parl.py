"""The checkpoints of PARL's examples.

PARL 1's are Paddle's tensors end to end, with no names, but sorted by the names that they had. For dense
layers that gives every bias, then every weight, each in the order that the layers were made, after the same
for a target network, if there is one.
"""

import math
import struct

import numpy as np

from parl_apps.envs.contract import Array

OPENING = bytes(16)
"""Of each tensor: two versions and an empty table."""
_MOST_LAYERS = 10  # an eleventh would sort before the third
_FLOAT32 = [8, 5]


def _varints(message: bytes) -> list[int]:
    numbers, number, shift = [], 0, 0
    for byte in message:
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            numbers.append(number)
            number = shift = 0
    return numbers


def _tensors(content: bytes) -> list[Array]:
    """None at all unless they are few, and float32."""
    tensors: list[Array] = []
    place = 0
    while place < len(content):
        opening, length = struct.unpack_from("<16sB3x", content, place)
        description = _varints(content[place + 20 : place + 20 + length])
        if opening != OPENING or description[:2] != _FLOAT32 or len(tensors) == 4 * _MOST_LAYERS:
            return []
        shape = description[3::2]
        tensors.append(np.frombuffer(content, "<f4", math.prod(shape), place + 20 + length).reshape(shape))
        place += 20 + length + tensors[-1].nbytes
    return tensors


def dense_layers(content: bytes) -> dict[str, Array] | None:
    """Named `fc1`, `fc2` and so on; those after a break in the chain are DDPG's critic. None if not so."""
    tensors = _tensors(content)
    shapes = [tensor.shape for tensor in tensors]
    n_layers = next((index for index, shape in enumerate(shapes) if len(shape) != 1), 0)
    biases, weights = tensors[-2 * n_layers : -n_layers], tensors[-n_layers:]
    if not 0 < n_layers <= _MOST_LAYERS or shapes[: -2 * n_layers] not in ([], shapes[-2 * n_layers :]):
        return None
    if [weight.shape[1:] for weight in weights] != [bias.shape for bias in biases]:
        return None
    arrays: dict[str, Array] = {}
    stem = "fc"
    for index, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        if index and len(weight) != len(biases[index - 1]) and len(biases[-1]) == 1:
            stem = "critic"
        arrays |= {f"{stem}{index + 1}.weight": weight.T.copy(), f"{stem}{index + 1}.bias": bias.copy()}
    return arrays
