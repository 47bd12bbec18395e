"""LoRe's search: the least return among the paths that each size of perturbation leaves open.

A path's threshold is the largest radius among its actions. Paths are opened in order of threshold.
"""

import heapq
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Protocol


class Game(Protocol):
    """A deterministic game. Two states are equal only if all that can follow them is the same."""

    def step(self, state: Any, action: int) -> tuple[Hashable | None, float]:
        """The next state, None if the episode ended, and the reward."""

    def radii(self, state: Any, size: float) -> Sequence[float]:
        """For each action, a size of perturbation below which the policy cannot choose it.

        A radius need not be known further than that it is above `size`. It is asked for again when reached.
        """


def openings(horizon: int) -> list[int]:
    """The shorter horizons that a search can fall back on. Together they are shorter than `horizon`."""
    return [horizon >> halvings for halvings in range(1, horizon.bit_length())]


@dataclass(slots=True)
class _Node:
    state: Hashable
    time: int
    least_return: float = math.inf
    """The least return so far with which this node has been expanded."""
    radii: Sequence[float] = ()
    asked_at: float = -math.inf
    outcomes: dict[int, tuple["_Node | None", float]] = field(default_factory=dict)


class Search:
    """Call `advance` until `finished`. Stop at any moment, even inside a call: `curve` is always true."""

    def __init__(self, game: Game, start: Hashable, horizon: int, lowest_reward: float = -math.inf) -> None:
        self._game = game
        self._horizon = horizon
        self._lowest_reward = lowest_reward
        self._nodes: dict[tuple[Hashable, int], _Node] = {}
        self._drops: list[tuple[float, float]] = []
        """The threshold and return of each finished path that was worse than all before it."""
        self._opening_drops: dict[int, list[tuple[float, float]]] = {steps: [] for steps in openings(horizon)}
        """The same for the paths that got so many steps far."""
        self._open: list[tuple[float, int, float, int, _Node, int | None]] = []
        """Threshold, time, return so far, order of arrival, node, and the action still to take there."""
        self._arrivals = count()
        self._open.append((0.0, -1, 0.0, next(self._arrivals), self._node(start, 0), None))

    @property
    def finished(self) -> bool:
        return not self._open

    @property
    def n_nodes(self) -> int:
        return len(self._nodes)

    @property
    def exact_below(self) -> float:
        """Every path with a lower threshold has been followed to its end or shown not to matter."""
        return self._open[0][0] if self._open else math.inf

    @property
    def opening(self) -> int | None:
        """The longest of `openings` to whose end every path of the least open threshold has been followed."""
        return next(
            (steps for steps in self._opening_drops if self._open and steps <= self._open[0][1]), None
        )

    def advance(self) -> None:
        # The entry leaves the heap last, so an interrupt loses nothing. What it adds sorts after it.
        threshold, _, total, _, node, action = self._open[0]
        if action is None:
            self._arrive(node, threshold, total)
        elif self._can_lower(total, node):
            if self._radii(node, threshold)[action] > threshold:
                self._offer(node, action, threshold, total)
            else:
                child, reward = self._outcome(node, action)
                self._arrive(child, threshold, total + reward)
        heapq.heappop(self._open)

    def curve(self, opening: int | None = None) -> list[tuple[float, float]]:
        """Pairs of a size and a return that is kept under all smaller perturbations, by rising size.

        From `exact_below` on, an unfinished path counts as if the rules' worst were to follow it.
        The return is that of the whole horizon, or of one of its `openings`.
        """
        steps = opening or self._horizon
        unfinished = [
            (threshold, total + self._least_to_come(node, steps))
            for threshold, _, total, _, node, _ in self._open
            if node.time < steps
        ]
        drops = list(_record_lows(sorted(self._drops + self._opening_drops.get(steps, []) + unfinished)))
        ends = [threshold for threshold, _ in drops[1:]] + [math.inf]
        return [(end, total) for end, (_, total) in zip(ends, drops, strict=True) if total > -math.inf]

    @property
    def _worst(self) -> float:
        return self._drops[-1][1] if self._drops else math.inf

    def _least_to_come(self, node: _Node, horizon: int) -> float:
        """At least one step follows a node, and at most all that the horizon leaves."""
        return min(self._lowest_reward, (horizon - node.time) * self._lowest_reward)

    def _can_lower(self, total: float, node: _Node) -> bool:
        return total + self._least_to_come(node, self._horizon) < self._worst

    def _node(self, state: Hashable, time: int) -> _Node:
        return self._nodes.setdefault((state, time), _Node(state, time))

    def _outcome(self, node: _Node, action: int) -> tuple[_Node | None, float]:
        if action not in node.outcomes:
            state, reward = self._game.step(node.state, action)
            ends = state is None or node.time + 1 == self._horizon
            node.outcomes[action] = (None if ends else self._node(state, node.time + 1), reward)
        return node.outcomes[action]

    def _radii(self, node: _Node, threshold: float) -> Sequence[float]:
        if threshold > node.asked_at:
            node.radii = self._game.radii(node.state, threshold)
            node.asked_at = threshold
        return node.radii

    def _arrive(self, node: _Node | None, threshold: float, total: float) -> None:
        """At a node, or with None at the path's end."""
        drops = self._drops if node is None else self._opening_drops.get(node.time)
        if drops is not None and not (drops and drops[-1][1] <= total):
            drops.append((threshold, total))
        if node is not None and total < node.least_return and self._can_lower(total, node):
            for action in range(len(self._radii(node, threshold))):
                self._offer(node, action, threshold, total)
            node.least_return = total

    def _offer(self, node: _Node, action: int, threshold: float, total: float) -> None:
        entry = (max(threshold, node.radii[action]), node.time, total, next(self._arrivals), node, action)
        heapq.heappush(self._open, entry)


def _record_lows(pairs: list[tuple[float, float]]) -> Iterator[tuple[float, float]]:
    lowest = math.inf
    for threshold, total in pairs:
        if total < lowest:
            lowest = total
            yield threshold, total
