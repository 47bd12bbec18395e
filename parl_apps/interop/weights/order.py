"""The order in which a state dict's layers run, where their shapes and the numbers in their names fix it."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from parl_apps.envs.contract import Array, Snapshot
from parl_apps.errors import UserError

MAX_LAYERS = 64


@dataclass(frozen=True)
class Layer:
    name: str
    weight: Array
    """`[outputs, inputs]`, or `[filters, channels, height, width]`."""
    bias: Array

    @property
    def n_inputs(self) -> int:
        return self.weight.shape[1]

    @property
    def n_outputs(self) -> int:
        return self.weight.shape[0]

    @property
    def position(self) -> tuple[str, int] | None:
        """Its container and its index there, if it is in a Sequential or a list."""
        container, _, index = self.name.rpartition(".")
        return (container, int(index)) if index.isdecimal() else None


def some(names: list[str]) -> str:
    return ", ".join(repr(name[:60]) for name in names[:4]) + (", ..." if len(names) > 4 else "")


def layers_of(arrays: Snapshot) -> list[Layer]:
    """An array that went unread would silently give another network."""
    layers = []
    for key, weight in arrays.items():
        name, dot, kind = key.rpartition(".")
        if kind == "weight" and weight.ndim in (2, 4) and weight.size:
            bias = arrays.get(f"{name}{dot}bias", np.zeros(len(weight)))
            if bias.shape != weight.shape[:1]:
                raise UserError(f"{key!r} is {list(weight.shape)}, but its bias is {list(bias.shape)}")
            layers.append(Layer(name, weight, bias))
    read = {f"{layer.name}.{kind}".lstrip(".") for layer in layers for kind in ("weight", "bias")}
    if strays := [key for key in arrays if key not in read]:
        statistics = [key for key in strays if key.endswith(("running_mean", "._mean"))]
        why = "; weights do not show which side of its activation a batch norm is on" * bool(statistics)
        raise UserError(f"it has arrays that no plain MLP or CNN has ({some(statistics or strays)}){why}")
    if len(layers) > MAX_LAYERS:
        raise UserError(f"its {len(layers):,} layers are over the limit of {MAX_LAYERS}")
    return layers


def in_numbered_order(layers: list[Layer]) -> list[Layer]:
    return sorted(layers, key=lambda layer: [int(number) for number in re.findall(r"\d+", layer.name)])


def _numbered_runs(layers: list[Layer]) -> list[list[Layer]]:
    """Layers whose names differ only in a number run in the order of those numbers."""
    runs = defaultdict(list)
    for layer in in_numbered_order(layers):
        runs[re.sub(r"_?\d+", "", layer.name)].append(layer)
    return list(runs.values())


def _chained(layers: list[Layer], n_inputs: int) -> list[Layer]:
    runs, chain = _numbered_runs(layers), list[Layer]()
    while runs := [run for run in runs if run]:
        if chain:
            fitting = [run for run in runs if run[0].n_inputs == chain[-1].n_outputs]
            heads = [run for run in fitting if _continues(chain[-1], run[0])] or fitting
        else:  # On the wrong game, the layer that no other feeds still shows what is wrong.
            given = {layer.n_outputs for layer in layers}
            unfed = [run for run in runs if run[0].n_inputs not in given]
            heads = unfed or [run for run in runs if run[0].n_inputs == n_inputs] or runs
        # A layer that keeps the width has no other place than before one that changes it.
        heads = [run for run in heads if run[0].n_inputs == run[0].n_outputs] or heads
        names = some([run[0].name for run in heads or runs])
        if len(heads) > 1:
            raise UserError(f"neither names nor shapes show which of {names} runs first")
        if not heads:
            raise UserError(
                f"its layers form no single chain: {chain[-1].name!r} gives {chain[-1].n_outputs} values,"
                f" which {names} cannot read"
            )
        chain.append(heads[0].pop(0))
    return chain


def _continues(layer: Layer, following: Layer) -> bool:
    return bool(layer.position and following.position and layer.position[0] == following.position[0])


def in_order(layers: list[Layer], n_inputs: int) -> tuple[list[Layer], list[Layer]]:
    """The convolutions, then the dense layers."""
    convolutions, dense = ([layer for layer in layers if layer.weight.ndim == ndim] for ndim in (4, 2))
    if not dense:
        raise UserError("it has no dense layer that could choose an action")
    return _chained(convolutions, n_inputs), _chained(dense, n_inputs)
