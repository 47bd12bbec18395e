"""A battle as the viewer's pieces, numbered as the agents' army numbers them, or as rivals do their own."""

import numpy as np

from parl_apps.envs.battle.battles import Battles
from parl_apps.envs.battle.drawing import outline_of, tiles
from parl_apps.envs.battle.observation import Layout
from parl_apps.envs.battle.units import HEAL, NOBODY
from parl_apps.envs.contract import Array, Floats
from parl_apps.envs.opponents import SIDES
from parl_apps.envs.scene import Piece, Stage, Table

_WAYS = ("north", "south", "east", "west")


def _ways(layout: Layout) -> tuple[str, ...]:
    """Where an army's moves lead on the map, which it may see mirrored."""
    return *_WAYS[:2][:: layout.north], *_WAYS[2:][:: layout.east]


def _order(battles: Battles, slot: int, own: int, as_rivals: bool) -> Array:
    """Each piece's unit."""
    return np.arange(battles.units_EU.shape[1]) if as_rivals else battles.in_view(own)[slot]


def _tables(layout: Layout, agent: int, piece_U: list[int], heals: bool) -> list[Table]:
    def columns(*first: str, shields: int, last: tuple[str, ...] = ()) -> tuple[str, ...]:
        types = (f"type {bit}" for bit in range(layout.type_bits))
        return *first, "health", *["shield"] * shields, *last, *types

    n_allies, where = layout.n_allies, ("distance", "x", "y")
    enemies = piece_U[n_allies:]
    first_ally = len(_WAYS) + layout.n_enemies * layout.enemy_row
    own = columns(shields=layout.ally_shields, last=("x", "y") * layout.smacv2)
    allies = piece_U[:agent] + piece_U[agent + 1 : n_allies]
    # As in SMAC, a healer's row for enemy n begins with its mask for ally n.
    reach = "can heal ally of that number" if heals else "in range"
    return [
        Table(len(_WAYS), columns(reach, *where, shields=layout.enemy_shields), enemies),
        Table(first_ally, columns("visible", *where, shields=layout.ally_shields), allies),
        Table(first_ally + len(allies) * layout.ally_row, own, ["itself"]),
        Table(0, _ways(layout), ["can move"]),
    ]


def battle_stage(battles: Battles, slot: int, own: int = 0, as_rivals: bool = False) -> Stage:
    layout, index_U = battles.layouts[own], _order(battles, slot, own, as_rivals)
    pieces = []
    for place, unit in enumerate(battles.units_EU[slot][index_U]):
        army, kind = int(place >= layout.n_allies), battles.unit_names[unit["kind"]].replace("_", " ")
        number = place - army * layout.n_allies
        figures = {name: float(str(unit[name])) for name in ("radius", "max_health", "max_shield", "sight")}
        outline = [
            (point.real * figures["radius"], point.imag * figures["radius"]) for point in outline_of(unit)
        ]
        whose = f"{SIDES[army]} " if as_rivals else "enemy " * army
        name, heals = f"{whose}{kind} {number}", bool(unit["weapon"] == HEAL)
        pieces.append(Piece(name, outline=outline, army=army, number=number, heals=heals, **figures))
    actions_N, tables_N = [], []
    for army in range(2) if as_rivals else [own]:
        layout = battles.layouts[army]
        piece_U, n_allies = index_U.argsort()[battles.in_view(army)[slot]].tolist(), layout.n_allies
        plain: list[str | int] = ["no-op", "stop", *(f"move {way}" for way in _ways(layout))]
        for agent, piece in enumerate(piece_U[:n_allies]):
            actions_N.append(plain + (piece_U[:n_allies] if pieces[piece].heals else piece_U[n_allies:]))
            tables_N.append(_tables(layout, agent, piece_U, pieces[piece].heals))
    return Stage(tiles(battles.rows), pieces, actions_N, tables_N)


def battle_poses(battles: Battles, slot: int, own: int = 0, as_rivals: bool = False) -> Floats:
    index_U = _order(battles, slot, own, as_rivals)
    units = battles.units_EU[slot][index_U]
    target_U = np.where(units["shot_at"] == NOBODY, NOBODY, index_U.argsort()[units["shot_at"]])
    angle_U = np.arctan2(units["facing_y"], units["facing_x"])
    return np.stack(
        [units["x"], units["y"], angle_U, units["health"], units["shield"], target_U], 1, dtype=np.float32
    )
