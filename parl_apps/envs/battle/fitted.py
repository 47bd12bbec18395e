"""The constants of the engine that the game's data does not hold. They are the same for all units and maps.

`python -m benchmarks.fit_rules` scores and fits them. Lengths are in map cells, and times in game loops.
"""

from typing import NamedTuple


class Fitted(NamedTuple):
    glance: float = 0.1
    """A walker goes straight until it is this near a standing unit, and then slides round it."""
    widest_slide: float = 0.37
    """As a cosine. A walker that would have to slide by a wider angle presses on."""
    wary_of_standing: float = 0.43
    """The chance that a bump into a standing unit, or a slide round it, makes a walker look ahead warily."""
    wary_of_walking: float = 0.32
    """The same for a bump into one that walks against it."""
    bump: float = -0.9
    """As a cosine: how squarely the two must meet for that."""
    wary_loops: float = 19.0
    """How long it stays wary."""
    look_ahead: float = 0.78
    """A wary walker steers round standing units from this far."""
    look_ahead_moving: float = 0.65
    """The same for units that walk against it."""
    head_on: float = 0.15
    """A unit walks against another if its speed along the other's way is below this share of that one's."""
    berth: float = 0.52
    """The room that a wary walker leaves a unit that walks against it."""
    widest_detour: float = -0.5
    """As a cosine. A wary or stuck walker with no way round within this angle presses on."""
    detour_drag: float = 0.13
    """The share of speed lost in a detour at right angles."""
    stuck_loops: float = 10.0
    """A walker that has been blocked this long keeps to the side it chose, and so gets round a crowd."""
    firmness: float = 0.55
    """The share of its overlap with a walking friend that a walker takes back."""
    shove: float = 0.14
    """The share by which it pushes that friend."""
    idle_yield: float = 0.6
    """The share of an overlap with a walker that an idle friend takes up."""
    flyer_swerve: float = 0.07
    """A flyer's sideways acceleration, in cells per loop per loop."""
    scan_loops: float = 4.7
    """The shortest time between an enemy's looks round."""
    scan_spread: float = 3.5
    """Up to this much is added at random."""
    grudge_loops: float = 12.0
    """An enemy remembers who hurt it, or its friends nearby, for once to twice this long."""
    blur: float = 1.1
    """An enemy misjudges the distance of each possible target by up to this much."""
    restlessness: float = 0.3
    """It takes its present target to be this much further off, unless the two are fighting each other."""
    call_radius: float = 5.0
    """From edge to edge, how far a call for help carries. The game's data says 4, which fits worse."""
    idle_look: float = 0.1
    """The chance, each loop, that an idle agent whose weapon needs no order looks for a target."""
