"""A battle as the viewer's pieces, numbered as the first army numbers them."""

import numpy as np

from parl_apps.envs.battle.battles import Battles
from parl_apps.envs.battle.drawing import outline_of, tiles
from parl_apps.envs.battle.observation import Layout
from parl_apps.envs.battle.units import HEAL, NOBODY
from parl_apps.envs.contract import Floats
from parl_apps.envs.scene import Piece, Stage, Table

_WAYS = ("north", "south", "east", "west")


def _tables(layout: Layout, agent: int) -> list[Table]:
    def columns(*first: str, shields: int, last: tuple[str, ...] = ()) -> tuple[str, ...]:
        types = (f"type {bit}" for bit in range(layout.type_bits))
        return *first, "health", *["shield"] * shields, *last, *types

    n_allies, where = layout.n_allies, ("distance", "x", "y")
    enemies = list(range(n_allies, n_allies + layout.n_enemies))
    first_ally = len(_WAYS) + layout.n_enemies * layout.enemy_row
    own = columns(shields=layout.ally_shields, last=("x", "y") * layout.smacv2)
    allies = [other for other in range(n_allies) if other != agent]
    return [
        Table(len(_WAYS), columns("in range", *where, shields=layout.enemy_shields), enemies),
        Table(first_ally, columns("visible", *where, shields=layout.ally_shields), allies),
        Table(first_ally + len(allies) * layout.ally_row, own, ["itself"]),
        Table(0, _WAYS, ["can move"]),
    ]


def battle_stage(battles: Battles, slot: int) -> Stage:
    layout, units = battles.layouts[0], battles.units_EU[slot][battles.in_view(0)[slot]]
    pieces = []
    for place, unit in enumerate(units):
        army, kind = int(place >= layout.n_allies), battles.unit_names[unit["kind"]].replace("_", " ")
        number = place - army * layout.n_allies
        figures = {name: float(str(unit[name])) for name in ("radius", "max_health", "max_shield", "sight")}
        outline = [
            (point.real * figures["radius"], point.imag * figures["radius"]) for point in outline_of(unit)
        ]
        name, heals = f"{'enemy ' * army}{kind} {number}", bool(unit["weapon"] == HEAL)
        pieces.append(Piece(name, outline=outline, army=army, number=number, heals=heals, **figures))
    plain: list[str | int] = ["no-op", "stop", *(f"move {way}" for way in _WAYS)]
    actions_N = []
    for piece in pieces[: layout.n_allies]:
        targets = range(layout.n_allies) if piece.heals else range(layout.n_allies, len(pieces))
        actions_N.append([*plain, *targets])
    tables_N = [_tables(layout, agent) for agent in range(layout.n_allies)]
    return Stage(tiles(battles.rows), pieces, actions_N, tables_N)


def battle_poses(battles: Battles, slot: int) -> Floats:
    index_U = battles.in_view(0)[slot]
    units = battles.units_EU[slot][index_U]
    target_U = np.where(units["shot_at"] == NOBODY, NOBODY, index_U.argsort()[units["shot_at"]])
    angle_U = np.arctan2(units["facing_y"], units["facing_x"])
    return np.stack(
        [units["x"], units["y"], angle_U, units["health"], units["shield"], target_U], 1, dtype=np.float32
    )
