"""When a hand-fused form may stand in for a Model and its loss: only once it is shown to equal them."""

import inspect
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from parl_apps.nets import columns, dense, entity_agent, gru, tensors, units
from parl_apps.runtime.backend import paddle

_TOLERANCE = 1e-3
# Many losses treat small errors and large ones differently, and a first batch may hold only tiny rewards.
_REWARD_SCALES = (1.0, 30.0, 1000.0)
_DRAWS = 3  # on one draw, rounding may tip a near tie between two actions


@cache
def source_checksum(folder: Path) -> str:
    """Of the files that define a task's update, less comments and spacing."""
    files = [folder / f"{name}.py" for name in ("model", "loss", "algorithm")]
    files += [Path(inspect.getfile(module)) for module in (dense, gru, columns, units, entity_agent)]
    code = "".join(re.sub(r"#.*|\s", "", file.read_text(encoding="utf-8")) for file in files)
    return f"{zlib.crc32(code.encode()):08x}"


def obstacle(layer: paddle.nn.Layer, stock: Any, mirrored: str, *also_stock: Any) -> str | None:
    """Why `layer` cannot be fused, whatever its numbers. `mirrored` is the checksum that its fused form
    states.

    An edit that shows only late in a run, such as a clip, would pass any comparison at the start.
    """
    if type(layer) not in (stock, *also_stock):
        return "the model is your own"
    if not all(map(tensors.on_host, layer.parameters())):
        return "the model is on a GPU"
    if source_checksum(Path(inspect.getfile(stock)).parent) != mirrored:
        return "the task's model, loss or algorithm has been edited"
    return None


def close(ours: Any, theirs: Any, scale: float = 0.0) -> bool:
    ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
    allowed = _TOLERANCE * (np.linalg.norm(theirs) + scale)
    return ours.shape == theirs.shape and bool(np.linalg.norm(ours - theirs) <= allowed)


def checked_on_first_use(
    definition: Callable[..., Any], fused: Callable[..., Any] | None
) -> Callable[..., Any]:
    """`fused` if, when first called, it gives the arrays that `definition` does; and else `definition`."""
    chosen = None if fused else definition

    def call(*arguments: Any) -> Any:
        nonlocal chosen
        if chosen is None:
            assert fused is not None
            with tensors.plain_forms():
                theirs, ours = definition(*arguments), fused(*arguments)
            pairs = zip(ours, theirs, strict=True) if isinstance(ours, tuple) else [(ours, theirs)]
            chosen = fused if all(close(*pair, scale=1e-3) for pair in pairs) else definition
        return chosen(*arguments)

    return call


class Fusion:
    """Holds an Algorithm's fused form, whose `fills` names the methods that it mirrors and their networks."""

    def __init__(self, reason_against: str | None, make: Callable[[], Any] | None = None) -> None:
        self._reason_against, self._proved = reason_against, False
        self.fused = None if reason_against or make is None else make()
        # The proof starts from the first weights, so that it comes out the same on a resume.
        self._networks = list(self.fused.fills.values()) if self.fused else []
        self._first_weights = [network.online.read() for network in self._networks]

    @property
    def description(self) -> str:
        if self.fused:
            return "fused by hand, and checked against the Model and its loss"
        return "Paddle's autograd" + (f", since {self._reason_against}" if self._reason_against else "")

    def form(self, algorithm: Any, real_batch: Callable[[float], Sequence[Any]]) -> Any:
        """The fused form or the algorithm itself.

        `real_batch(reward_scale)` gives their methods' arguments.
        """
        if self.fused and not self._proved:
            self._proved = True
            if not self._equals(algorithm, real_batch):
                self._give_up()
        return self.fused or algorithm

    def _give_up(self) -> None:
        self.fused, self._reason_against = None, "the fused update does not equal the Model and its loss"

    def _equals(self, algorithm: Any, real_batch: Callable[[float], Sequence[Any]]) -> bool:
        before, rng = [network.snapshot() for network in self._networks], np.random.default_rng(0)
        try:
            with tensors.plain_forms():
                return all(
                    any(all(self._comparisons(algorithm, real_batch(scale), rng)) for _ in range(_DRAWS))
                    for scale in _REWARD_SCALES
                )
        finally:
            for network, snapshot in zip(self._networks, before, strict=True):
                network.restore(snapshot)
                network.optimizer.grad[:] = 0

    def _comparisons(
        self, algorithm: Any, arguments: Sequence[Any], rng: np.random.Generator
    ) -> Iterator[bool]:
        # A target that differs from the online network tells their roles apart.
        for network, first in zip(self._networks, self._first_weights, strict=True):
            for weights in (network.online, network.target):
                weights.assign(first * rng.uniform(0, 2, first.shape))
        assert self.fused is not None
        for method, network in self.fused.fills.items():
            theirs, their_grad = getattr(algorithm, method)(*arguments), network.optimizer.grad.copy()
            ours, whole = getattr(self.fused, method)(*arguments), float(np.linalg.norm(their_grad))
            yield ours.keys() == theirs.keys() and all(close(ours[k], theirs[k], 1e-3) for k in ours)
            for span in network.online.spans.values():
                yield close(network.optimizer.grad[span], their_grad[span], 1e-2 * whole)

    def snapshot(self) -> dict[str, bool]:
        return {"refuted": self._proved and not self.fused}

    def restore(self, snapshot: dict[str, bool]) -> None:
        """The two forms round differently, so a run that has left the fused one does not go back."""
        if snapshot["refuted"]:
            self._proved = True
            self._give_up()
