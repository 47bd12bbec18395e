"""From rows of cells to the walls that stop units and the routes that lead round them.

Axis letters: `L` layer (one per way of moving), `X` and `Y` cells, `C` flat cells (`x * SIZE + y`),
`W` walls.
"""

import math
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from parl_apps.envs.battle.compiled import entry, inner
from parl_apps.envs.battle.units import DATA, FLYER, STRIDER, WALKER
from parl_apps.envs.contract import Array
from parl_apps.errors import UserError, unknown_name
from parl_apps.settings import read_yaml

SIZE = 32
BORDER = 2
"""The outermost cells of every map are out of play."""
STRAIGHT = -1
GROUND_CELL, HIGH_CELL, CLIFF_CELL, VOID_CELL = _CELLS = ".+^#"
_STANDABLE = (GROUND_CELL + HIGH_CELL, GROUND_CELL + HIGH_CELL + CLIFF_CELL, _CELLS)
_WALL_REACH = 1.3
"""From a cell's centre to the farthest wall that a unit in that cell can touch."""


_MAX_WALLS = 2**15

TERRAIN = np.dtype(
    [
        ("standable_LXY", np.uint8, (FLYER + 1, SIZE, SIZE)),
        # Cells in which no unit can touch a wall or the edge of play.
        ("clear_C", np.uint8, SIZE * SIZE),
        # A cell's nearby walls are the rows of `walls_W4` (start, extent) from its entry to the next cell's.
        ("first_wall_LC", np.int32, (FLYER + 1, SIZE * SIZE + 1)),
        ("walls_W4", np.float32, (_MAX_WALLS, 4)),
        # Whether any route bends. If none does, the table below is left unread, and out of the caches.
        ("has_detours", np.bool_),
        # The cell to head for on the way from one cell to another, or `STRAIGHT`. Flyers need no layer.
        ("waypoint_LCC", np.int16, (FLYER, SIZE * SIZE, SIZE * SIZE)),
    ],
    align=True,
)
Terrain = Any
"""One `TERRAIN` record, which compiled functions pass to each other far more cheaply than four arrays."""


@cache
def _built_in() -> dict[str, str]:
    return read_yaml(DATA / "terrains.yaml")


def terrain_rows(terrain: str) -> tuple[str, ...]:
    """The rows, north first, of a terrain given by name or drawn out."""
    if terrain.strip()[:1].isalpha():
        name = terrain.strip().lower()
        if name not in _built_in():
            raise unknown_name("terrain", terrain.strip()[:40], _built_in())
        terrain = _built_in()[name]
    rows = tuple(terrain.split())
    if len(rows) != SIZE:
        raise UserError(f"terrain has {len(rows)} rows; name one, or draw {SIZE} rows under `terrain: |`")
    for number, row in enumerate(rows, 1):
        if len(row) != SIZE or set(row) - set(_CELLS):
            raise UserError(f"terrain row {number} must be {SIZE} cells, each one of {' '.join(_CELLS)}")
    return rows


def cells_of(rows: tuple[str, ...]) -> Array:
    """The cells' characters, `[X, Y]`."""
    return np.array([list(row) for row in reversed(rows)]).T


def corner_cut(open_XY: Array) -> dict[tuple[int, int], list[tuple[int, int]]]:
    """Each open cell's corners, anticlockwise. As in the game, a cell in a nook is cut along its diagonal."""
    shut_XY = np.pad(~open_XY, 1)
    shapes = {}
    for x, y in np.argwhere(open_XY).tolist():
        corners = [(x, y), (x + 1, y), (x + 1, y + 1), (x, y + 1)]
        shut = [shut_XY[x + 1 + dx, y + 1 + dy] for dx, dy in ((0, -1), (1, 0), (0, 1), (-1, 0))]
        shapes[x, y] = [
            corner for k, corner in enumerate(corners) if sum(shut) != 2 or not (shut[k - 1] and shut[k])
        ]
    return shapes


def _walls(open_XY: Array) -> Array:
    """The cells' edges that no neighbour shares."""
    edges = {edge for corners in corner_cut(open_XY).values() for edge in pairwise([*corners, corners[0]])}
    walls = [
        (*start, end[0] - start[0], end[1] - start[1])
        for start, end in sorted(edges)
        if (end, start) not in edges
    ]
    return np.array(walls, np.float32).reshape(-1, 4)


@inner
def _in_view(open_XY: Array, source: int, target: int) -> bool:
    """Whether a unit fits along the line between two cells' centres."""
    x, y = source // SIZE + 0.5, source % SIZE + 0.5
    dx, dy = target // SIZE + 0.5 - x, target % SIZE + 0.5 - y
    length = math.sqrt(dx * dx + dy * dy)
    samples = int(2 * length) + 1
    side_x, side_y = -0.3 * dy / length, 0.3 * dx / length
    for sample in range(1, samples):
        at_x, at_y = x + dx * sample / samples, y + dy * sample / samples
        if not (
            open_XY[int(at_x + side_x), int(at_y + side_y)]
            and open_XY[int(at_x - side_x), int(at_y - side_y)]
        ):
            return False
    return True


@entry
def _straight_distances(open_XY: Array, cells: Array, distance_CC: Array) -> None:
    for i in range(len(cells)):
        distance_CC[i, i] = 0
        for j in range(i):
            if _in_view(open_XY, cells[i], cells[j]):
                dx, dy = cells[i] // SIZE - cells[j] // SIZE, cells[i] % SIZE - cells[j] % SIZE
                distance_CC[i, j] = distance_CC[j, i] = math.sqrt(dx * dx + dy * dy)


def _waypoints(open_XY: Array) -> Array:
    """Shortest paths bend only beside a wall's corner, so only those cells are tried as stops."""
    x, y = np.nonzero(open_XY)
    if not len(x) or open_XY[x.min() : x.max() + 1, y.min() : y.max() + 1].all():
        return np.full((SIZE * SIZE, SIZE * SIZE), STRAIGHT, np.int16)
    beside_corner_XY = np.zeros_like(open_XY)
    for dx, dy in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        beside_corner_XY |= (
            np.roll(open_XY, dx, 0) & np.roll(open_XY, dy, 1) & ~np.roll(open_XY, (dx, dy), (0, 1))
        )
    cells = np.flatnonzero(open_XY)
    distance_CC = np.full((len(cells), len(cells)), 1e6, np.float32)
    _straight_distances(open_XY, cells, distance_CC)
    first_CC = np.full(distance_CC.shape, STRAIGHT, np.int16)
    for stop in np.flatnonzero(beside_corner_XY.ravel()[cells]):
        by_stop_CC = distance_CC[:, stop, None] + distance_CC[stop]
        shorter_CC = by_stop_CC < distance_CC - 1e-3
        np.copyto(distance_CC, by_stop_CC, where=shorter_CC)
        towards_stop_C = np.where(first_CC[:, stop] == STRAIGHT, cells[stop], first_CC[:, stop]).astype(
            np.int16
        )
        np.copyto(first_CC, towards_stop_C[:, None], where=shorter_CC)
    # A shut cell, such as the cliff that a colossus stands on, counts as the nearest open one.
    x_C, y_C = np.divmod(np.arange(SIZE * SIZE), SIZE)
    nearest_C = np.hypot(x_C[:, None] - x_C[cells], y_C[:, None] - y_C[cells]).argmin(1)
    return first_CC[np.ix_(nearest_C, nearest_C)]


@lru_cache(maxsize=4)
def load_terrain(rows: tuple[str, ...]) -> Array:
    """An array of one `TERRAIN` record."""
    open_LXY = np.array([np.isin(cells_of(rows), list(cells)) for cells in _STANDABLE])
    centre_C2 = np.indices((SIZE, SIZE)).reshape(2, -1).T + 0.5
    near_walls, counts = [], []
    for open_XY in open_LXY:
        walls_W4 = _walls(open_XY)
        offset_CW2 = centre_C2[:, None] - walls_W4[:, :2]
        extent_W2 = walls_W4[:, 2:]
        along_CW = np.clip((offset_CW2 * extent_W2).sum(2) / (extent_W2**2).sum(1), 0, 1)
        near_CW = np.linalg.norm(offset_CW2 - along_CW[..., None] * extent_W2, axis=2) < _WALL_REACH
        near_walls.append(walls_W4[np.nonzero(near_CW)[1]])
        counts.append([0, *near_CW.sum(1)])
    in_play_XY = np.pad(np.ones((SIZE - 2 * BORDER,) * 2, bool), BORDER)
    standable_LXY = open_LXY & in_play_XY
    walking_CC = _waypoints(standable_LXY[0])
    striding_CC = walking_CC if (open_LXY[0] == open_LXY[1]).all() else _waypoints(standable_LXY[1])
    walls_W4 = np.concatenate(near_walls)
    terrain = np.zeros(1, TERRAIN)
    terrain["standable_LXY"] = standable_LXY
    inland_C = np.pad(np.ones((SIZE - 2 * BORDER - 2,) * 2, bool), BORDER + 1).ravel()
    terrain["clear_C"] = inland_C & ~np.any(counts, 0)[1:]
    terrain["first_wall_LC"] = np.cumsum(counts).reshape(FLYER + 1, -1)
    terrain["walls_W4"][0, : len(walls_W4)] = walls_W4
    terrain["waypoint_LCC"][0, WALKER], terrain["waypoint_LCC"][0, STRIDER] = walking_CC, striding_CC
    terrain["has_detours"] = (terrain["waypoint_LCC"] != STRAIGHT).any()
    return terrain
