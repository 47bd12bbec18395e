"""The constants of the engine that the game's data does not hold. They are the same for all units and maps.

`python -m tools.fit_rules` scores and fits them. Lengths are in map cells, and times in game loops.
"""

from typing import NamedTuple


class Fitted(NamedTuple):
    glance: float = 0.15
    """A walker goes straight until it is this near a standing unit, and then slides round it."""
    widest_slide: float = 0.1
    """As a cosine. A walker that would have to slide by a wider angle presses on."""
    wary_of_standing: float = 0.58
    """The chance that a bump into a standing unit, or a slide round it, makes a walker look ahead warily."""
    wary_of_walking: float = 0.25
    """The same for a bump into one that walks against it."""
    bump: float = -0.82
    """As a cosine: how squarely the two must meet for that."""
    wary_loops: float = 13.0
    """How long it stays wary."""
    look_ahead: float = 0.82
    """A wary walker steers round standing units from this far."""
    look_ahead_moving: float = 0.68
    """The same for units that walk against it."""
    head_on: float = 0.22
    """A unit walks against another if its speed along the other's way is below this share of that one's."""
    berth: float = 0.41
    """The room that a wary walker leaves a unit that walks against it."""
    brush: float = 0.23
    """Friends that sidestep each other aim to overlap by this share of the distance at which they touch."""
    widest_detour: float = -0.36
    """As a cosine. A wary or stuck walker with no way round within this angle presses on."""
    detour_drag: float = 0.24
    """The share of speed lost in a detour at right angles."""
    stuck_loops: float = 8.5
    """A walker that has been blocked this long keeps to the side it chose, and so gets round a crowd."""
    foresight: float = 0.41
    """Units move one by one. A walker counts on this share of the stride that another has yet to take."""
    firmness: float = 0.45
    """The share of its overlap with a walking friend that a walker takes back."""
    shove: float = 0.06
    """The share by which it pushes that friend."""
    idle_yield: float = 0.76
    """The share of an overlap with a walker that an idle friend takes up."""
    flyer_swerve: float = 0.07
    """A flyer's sideways acceleration, in cells per loop per loop."""
    scan_loops: float = 4.0
    """The shortest time between an enemy's looks round."""
    scan_spread: float = 7.0
    """Up to this much is added at random."""
    vigilance: float = 0.3
    """An enemy that has fired looks this much further."""
    grudge_loops: float = 12.0
    """An enemy remembers who hurt it, or its friends nearby, for once to twice this long."""
    impatience: float = 0.5
    """A melee enemy whose way is blocked takes its target to be this much further off."""
    call_radius: float = 5.2
    """From edge to edge, how far a call for help carries. The game's data says 4, which fits worse."""
    idle_look: float = 0.11
    """The chance, each loop, that an idle agent whose weapon needs no order looks for a target."""


ALLOWED: dict[str, tuple[float, float]] = {
    "glance": (0.07, 0.2),
    "widest_slide": (-0.1, 0.41),
    "wary_of_standing": (0.34, 0.74),
    "wary_of_walking": (0.12, 0.53),
    "bump": (-0.91, -0.51),
    "wary_loops": (9.5, 22.5),
    "look_ahead": (0.56, 1.06),
    "look_ahead_moving": (0.44, 0.94),
    "head_on": (-0.14, 0.51),
    "berth": (0.2, 0.6),
    "brush": (0.12, 0.41),
    "widest_detour": (-0.48, -0.24),
    "detour_drag": (0.12, 0.36),
    "stuck_loops": (4.25, 15.63),
    "foresight": (0.2, 0.7),
    "firmness": (0.39, 0.51),
    "shove": (0.03, 0.14),
    "idle_yield": (0.38, 0.88),
    "scan_loops": (3.5, 5.0),
    "scan_spread": (6.0, 8.0),
    "vigilance": (0.17, 0.4),
    "grudge_loops": (10.0, 22.0),
    "impatience": (0.25, 0.91),
    "call_radius": (4.6, 5.35),
    "idle_look": (0.07, 0.15),
}
"""The ranges that the evidence allows, as `--search` finds them. `vary_rules` draws from these."""


def bounds(fitted: Fitted, *, varied: bool) -> list[Fitted]:
    """The constants of every battle, or the least and the greatest of each."""
    if not varied:
        return [fitted]
    return [fitted._replace(**{name: ends[end] for name, ends in ALLOWED.items()}) for end in range(2)]
