"""The constants of the engine that the game's data does not hold. They are the same for all units and maps.

`python -m benchmarks.fit_rules` scores and fits them. Lengths are in map cells, and times in game loops.
"""

from typing import NamedTuple


class Fitted(NamedTuple):
    look_ahead: float = 0.55
    """A walker steers round standing units from this far."""
    look_ahead_moving: float = 0.35
    """The same for units that walk against it."""
    head_on: float = -0.7
    """A unit walks against another if its speed along the other's way is below this share of that one's."""
    berth: float = 0.03
    """The room that a walker leaves when it steers round a unit."""
    widest_detour: float = -0.5
    """As a cosine. A walker with no way round within this angle presses on."""
    detour_drag: float = 0.2
    """The share of speed lost in a detour at right angles."""
    stuck_loops: float = 18.0
    """A walker that has been blocked this long keeps to the side it chose, and so gets round a crowd."""
    firmness: float = 0.4
    """The share of an overlap between walking friends that is undone in one loop."""
    idle_yield: float = 0.5
    """The share of an overlap with a walker that an idle friend takes up."""
    sidestep: float = 0.55
    """An idle friend also steps aside, by this share of the walker's stride."""
    flyer_swerve: float = 0.07
    """A flyer's sideways acceleration, in cells per loop per loop."""
    scan_loops: float = 6.0
    """The shortest time between an enemy's looks round."""
    scan_spread: float = 5.0
    """Up to this much is added at random."""
    grudge_loops: float = 32.0
    """An enemy remembers who hurt it, or its friends nearby, for once to twice this long."""
    loyalty: float = 0.3
    """An enemy keeps chasing its target unless another is nearer by this much."""
    call_radius: float = 4.4
    """From edge to edge, how far a call for help carries. The game's data says 4, but not from where."""
