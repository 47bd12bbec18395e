"""The constants of the engine that the game's data does not hold. They are the same for all units and maps.

`python -m tools.fit_rules` scores and fits them. Lengths are in map cells, and times in game loops.
"""

from typing import NamedTuple


class Fitted(NamedTuple):
    glance: float = 0.16
    """A walker goes straight until it is this near a standing unit, and then slides round it."""
    widest_slide: float = -0.04
    """As a cosine. A walker that would have to slide by a wider angle presses on."""
    wary_of_standing: float = 0.54
    """The chance that a bump into a standing unit, or a slide round it, makes a walker look ahead warily."""
    wary_of_walking: float = 0.31
    """The same for a bump into one that walks against it."""
    bump: float = -0.76
    """As a cosine: how squarely the two must meet for that."""
    wary_loops: float = 12.64
    """How long it stays wary."""
    look_ahead: float = 0.65
    """A wary walker steers round standing units from this far."""
    look_ahead_moving: float = 0.76
    """The same for units that walk against it."""
    head_on: float = 0.24
    """A unit walks against another if its speed along the other's way is below this share of that one's."""
    berth: float = 0.4
    """The room that a wary walker leaves a unit that walks against it."""
    crossing: float = 0.68
    """A friend crosses a walker's way if its speed along that way is below this share of the walker's."""
    friend_sight: float = 0.33
    """A walker dodges such a friend from this far, without waiting for a bump."""
    lead_loops: float = 3.04
    """It dodges the place where the friend will be after this long."""
    brush: float = 0.55
    """It aims to overlap the friend by this share of the distance at which they touch."""
    keep_right: float = 0.38
    """It dodges to its right, unless the cosine of the swing to its left is larger by this much."""
    widest_detour: float = -0.36
    """As a cosine. A wary or stuck walker with no way round within this angle presses on."""
    detour_drag: float = 0.18
    """The share of speed lost in a detour at right angles."""
    stuck_loops: float = 11.84
    """A walker that has been blocked this long keeps to the side it chose, and so gets round a crowd."""
    friend_foresight: float = 0.78
    """Units move one by one. A walker counts on this share of the stride that a friend has yet to take."""
    foe_foresight: float = 0.37
    """The same for a foe."""
    firmness: float = 0.45
    """The share of its overlap with a walking friend that a walker takes back."""
    shove: float = 0.08
    """The share by which it pushes that friend."""
    idle_yield: float = 0.93
    """The share of an overlap with a walker that an idle friend takes up."""
    sidestep: float = 0.17
    """It also steps aside, by this share."""
    flyer_swerve: float = 0.07
    """A flyer's sideways acceleration, in cells per loop per loop."""
    scan_loops: float = 4.37
    """The shortest time between an enemy's looks round."""
    scan_spread: float = 6.97
    """Up to this much is added at random."""
    vigilance: float = 0.32
    """An enemy that has fired looks this much further."""
    grudge_loops: float = 10.64
    """An enemy remembers who hurt it, or its friends nearby, for once to twice this long."""
    impatience: float = 0.39
    """A melee enemy whose way is blocked takes its target to be this much further off."""
    call_radius: float = 4.91
    """From edge to edge, how far a call for help carries. The game's data says 4, which fits worse."""
    idle_look: float = 0.26
    """The chance, each loop, that an idle agent whose weapon needs no order looks for a target."""


ALLOWED: dict[str, tuple[float, float]] = {
    "glance": (0.08, 0.2),
    "widest_slide": (-0.17, 0.39),
    "wary_of_standing": (0.33, 0.72),
    "wary_of_walking": (0.16, 0.56),
    "bump": (-0.88, -0.48),
    "wary_loops": (9.32, 19.55),
    "look_ahead": (0.48, 0.96),
    "look_ahead_moving": (0.48, 0.98),
    "head_on": (-0.13, 0.52),
    "berth": (0.2, 0.6),
    "crossing": (0.55, 0.79),
    "friend_sight": (0.22, 0.52),
    "lead_loops": (2.15, 3.92),
    "brush": (0.43, 0.63),
    "keep_right": (0.19, 0.59),
    "widest_detour": (-0.48, -0.23),
    "detour_drag": (0.09, 0.28),
    "stuck_loops": (5.92, 18.94),
    "friend_foresight": (0.54, 0.89),
    "foe_foresight": (0.18, 0.58),
    "firmness": (0.37, 0.52),
    "shove": (0.04, 0.15),
    "idle_yield": (0.88, 0.97),
    "sidestep": (0.09, 0.38),
    "scan_loops": (3.68, 5.18),
    "scan_spread": (5.66, 7.99),
    "vigilance": (0.21, 0.41),
    "grudge_loops": (9.32, 21.32),
    "impatience": (0.19, 0.71),
    "call_radius": (4.49, 5.21),
    "idle_look": (0.15, 0.43),
}
"""The ranges that the evidence allows, as `--search` finds them. `vary_rules` draws from these."""


def bounds(fitted: Fitted, *, varied: bool) -> list[Fitted]:
    """The constants of every battle, or the least and the greatest of each."""
    if not varied:
        return [fitted]
    return [fitted._replace(**{name: ends[end] for name, ends in ALLOWED.items()}) for end in range(2)]
