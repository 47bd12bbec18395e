"""A run on several maps: whose turn it is, each map's settings, and the actor that plays them all.

A round plays one map in all its slots, so nothing is padded, and a batch stays large however many there are.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from parl_apps.envs.contract import EnvSpec
from parl_apps.envs.several_maps import short_name
from parl_apps.training.actor import Actor, RoundRequest, RoundResult

_SHARE_WHEN_WON = 0.1
"""A map that is always won gets an eleventh as many rounds as one that never is."""


def map_metric(name: str, measure: str) -> str:
    """The board gathers the metrics that agree up to their first slash."""
    return f"map/{name}/{measure}"


def next_map(
    spec: EnvSpec, rows: Sequence[Mapping[str, float]], owed: Sequence[float]
) -> tuple[int, list[float]]:
    """The map that is owed most, and what each is owed after its round. Shares follow the last scores."""
    won = [rows[-1][map_metric(short_name(each), "win_rate")] if rows else 0.0 for each in spec.maps]
    shares = [1 + _SHARE_WHEN_WON - rate for rate in won]
    owed = [
        rounds + share / sum(shares) for rounds, share in zip(owed or [0.0] * len(won), shares, strict=True)
    ]
    chosen = owed.index(max(owed))
    owed[chosen] -= 1
    return chosen, owed


def each_map(settings: Any, spec: EnvSpec) -> list[tuple[Any, EnvSpec]]:
    """Half the buffers' memory is shared evenly, and half by the size of a map's steps."""
    if not spec.maps:
        return [(settings, spec)]
    sizes = [each.n_agents * each.obs_shape[0] + each.state_size for each in spec.maps]
    sizes = [size + sum(sizes) // len(sizes) for size in sizes]
    parts = [settings.on(each.name) for each in spec.maps]
    if total := getattr(settings, "replay_memory_mb", None):
        shares = ({"replay_memory_mb": max(1, total * size // sum(sizes))} for size in sizes)
        parts = [part.model_copy(update=share) for part, share in zip(parts, shares, strict=True)]
    return list(zip(parts, spec.maps, strict=True))


class MapsActor:
    """Plays a round on the request's map, and an evaluation on every map."""

    def __init__(self, task: str, settings: Any, spec: EnvSpec) -> None:
        self._actors = [Actor(task, *each) for each in each_map(settings, spec)]
        self._names = [short_name(each) for each in spec.maps]

    def __call__(self, request: RoundRequest) -> RoundResult:
        result = self._actors[request.map](replace(request, test_seeds=request.test_seeds[:0]))
        tested = [
            replace(episode, map=name)
            for name, actor in zip(self._names, self._actors, strict=True)
            if len(request.test_seeds)
            for episode in actor(replace(request, n_rows=0)).test_episodes
        ]
        return replace(result, test_episodes=tested)

    def close(self) -> None:
        for actor in self._actors:
            actor.close()
