"""The few protobuf messages of protocol API-4.

They are coded by hand because generated classes would clash with those of mlagents-envs, which uses the
same package and type names. Only field numbers travel on the wire.
"""

import struct
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from parl_apps.envs.contract import Array

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_CONTINUE, _STOP = 200, 400
_EXTERNAL_BRAIN, _RESET_COMMAND = 2, 1


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3 | _VARINT) + _varint(value)
    return _varint(number << 3 | _BYTES) + _varint(len(value)) + value


class _Message:
    """Fields by number. An absent field reads as zero or empty, as proto3 has it."""

    def __init__(self, data: bytes) -> None:
        self._data, self._position = data, 0
        self._numbers: dict[int, int] = {}
        self._chunks: dict[int, list[bytes]] = defaultdict(list)
        while self._position < len(data):
            number, kind = divmod(self._read_varint(), 8)
            if kind == _VARINT:
                self._numbers[number] = self._read_varint()
            elif kind in (_BYTES, _FIXED32, _FIXED64):
                size = self._read_varint() if kind == _BYTES else 4 if kind == _FIXED32 else 8
                self._chunks[number].append(self._read(size))
            else:
                raise ValueError(f"unknown wire type {kind}")

    def _read(self, size: int) -> bytes:
        start, self._position = self._position, self._position + size
        if self._position > len(self._data):
            raise ValueError("the message is cut short")
        return self._data[start : self._position]

    def _read_varint(self) -> int:
        value = shift = 0
        while (byte := self._read(1)[0]) & 0x80:
            value, shift = value | (byte & 0x7F) << shift, shift + 7
        return value | byte << shift

    def number(self, field: int) -> int:
        return self._numbers.get(field, 0)

    def raw(self, field: int) -> bytes:
        return b"".join(self._chunks[field])

    def floats(self, field: int) -> Array:
        return np.frombuffer(self.raw(field), "<f4")

    def child(self, field: int) -> "_Message":
        return _Message(self.raw(field))

    def children(self, field: int) -> list["_Message"]:
        return [_Message(chunk) for chunk in self._chunks[field]]


def _reply(unity_input: bytes) -> bytes:
    return _field(1, _field(1, _CONTINUE)) + _field(3, unity_input)


QUIT = _field(1, _field(1, _STOP))
"""The same bytes in every version of the protocol."""
RESET = _reply(_field(1, _field(2, b"") + _field(3, 1) + _field(4, _RESET_COMMAND)))
"""In training mode, which is the player's only way to run faster than real time."""


def seed_reply(seed: int) -> bytes:
    return _reply(_field(2, _field(1, seed)))


def step_reply(brain: str, action_NA: Array) -> bytes:
    actions = b"".join(_field(1, _field(1, struct.pack(f"<{len(row)}f", *row))) for row in action_NA)
    return _reply(_field(1, _field(1, _field(1, brain.encode()) + _field(2, actions))))


def is_leaving(request: bytes) -> bool:
    return _Message(request).child(1).number(1) != _CONTINUE


@dataclass(frozen=True)
class Brain:
    name: str
    n_actions: int
    continuous: bool
    has_cameras: bool


def read_greeting(request: bytes) -> tuple[str, list[Brain]]:
    """The player's protocol version, and the brains that it wants driven from outside."""
    greeting = _Message(request).child(2).child(2)
    brains = [
        Brain(brain.raw(8).decode(), brain.number(3), brain.number(6) == 1, bool(brain.children(4)))
        for brain in greeting.children(5)
        if brain.number(9) == _EXTERNAL_BRAIN
    ]
    return greeting.raw(2).decode(), brains


@dataclass(frozen=True)
class Agent:
    obs_O: Array
    reward: float
    done: bool


def read_agents(request: bytes, brain: str) -> dict[int, Agent]:
    """One brain's agents by id, in the order in which they take actions. When the scene is done, all are."""
    output = _Message(request).child(2).child(1)
    entries = [entry for entry in output.children(2) if entry.raw(1) == brain.encode()]
    agents = [agent for entry in entries for agent in entry.child(2).children(1)]
    if not agents:
        raise ValueError(f"it lists no agent of {brain}")
    return {
        agent.number(10): Agent(
            agent.floats(1), agent.floats(7).sum(), bool(output.number(1) or agent.number(8))
        )
        for agent in agents
    }
