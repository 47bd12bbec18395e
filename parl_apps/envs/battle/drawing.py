"""A battle seen from above: terrain, units with their health and shields, and the last step's shots."""

import math
from dataclasses import astuple, dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from parl_apps.envs.battle.combat import BEAM_HALF_LENGTH, BURST_RADIUS
from parl_apps.envs.battle.terrain import BORDER, CLIFF_CELL, HIGH_CELL, SIZE, VOID_CELL, cells_of, corner_cut
from parl_apps.envs.battle.units import BEAMS, BURST, HEAL, NOBODY, unit_types
from parl_apps.envs.contract import Array

_WIDTH, _HEIGHT, _BANNER = 672, 420, 40
_ASPECT = _WIDTH / _HEIGHT
_MARGIN, _NARROWEST = 1.6, 13.0
"""In cells: around the outermost units, and across the closest picture."""
_LOOSEST = 1.3
"""The camera closes in once it shows this many times the width that it needs."""
_LONGEST_GAP = 8
"""Steps between two pictures, past which the camera starts anew."""
_SMOOTHING = 2
"""Pillow draws hard edges, so the picture is drawn this much larger and then shrunk."""
_VOID, _GROUND, _HIGH, _CLIFF, _GRID = "#0d1117", "#222b38", "#323e50", "#161c26", (255, 255, 255, 20)
_SIDE = ("#4da3ff", "#ff6b5b")
_SIDE_DARK = ("#17406e", "#70261f")
_SHOT = ((170, 215, 255, 210), (255, 190, 130, 210))
_HEALING, _ACID, _SHIELD, _TEXT = (120, 255, 170, 200), (170, 240, 80, 70), "#8fdcff", "#c9d4e0"

# Outlines in radii, nose along +x. Each is mirrored about that axis.
_SHAPES = {
    "marine": [(1.15, 0.16), (0.5, 0.16), (0.35, 0.55), (-0.2, 0.68), (-0.6, 0.35)],
    "marauder": [(0.95, 0.3), (0.95, 0.62), (-0.45, 0.68), (-0.68, 0.3), (0.3, 0.3), (0.3, 0.0)],
    "medivac": [(0.9, 0.16), (0.3, 0.28), (0.3, 0.85), (-0.15, 0.85), (-0.15, 0.28), (-0.85, 0.2)],
    "zealot": [(0.25, 0.0), (0.3, 0.3), (1.15, 0.42), (-0.1, 0.72), (-0.65, 0.25)],
    "stalker": [(0.9, 0.0), (0.35, 0.25), (0.55, 0.75), (0.0, 0.35), (-0.65, 0.65), (-0.45, 0.0)],
    "colossus": [
        (0.9, 0.0),
        (0.3, 0.16),
        (0.66, 0.66),
        (0.0, 0.26),
        (-0.66, 0.66),
        (-0.3, 0.16),
        (-0.8, 0.0),
    ],
    "zergling": [(1.0, 0.0), (-0.55, 0.62), (-0.25, 0.0)],
    "baneling": [(0.7, 0.0), (0.35, 0.6), (-0.35, 0.6), (-0.7, 0.0)],
    "hydralisk": [(0.85, 0.0), (0.3, 0.65), (0.0, 0.25), (-0.9, 0.0)],
    "spine_crawler": [(1.1, 0.0), (0.2, 0.2), (0.2, 0.8), (-0.2, 0.25), (-0.75, 0.45), (-0.45, 0.0)],
}


@dataclass(frozen=True)
class Frame:
    """The part of the map that a picture shows, in cells."""

    x: float
    y: float
    width: float

    @classmethod
    def around(cls, units: Array, margin: float) -> "Frame":
        """The least that shows these units."""
        reach = units["radius"] + margin
        (left, right), (bottom, top) = (
            (float((units[axis] - reach).min()), float((units[axis] + reach).max())) for axis in "xy"
        )
        return cls((left + right) / 2, (bottom + top) / 2, max(right - left, (top - bottom) * _ASPECT))


class Camera:
    """Follows the fighting. It stays still while that fits it well, which is easier on the eye."""

    def __init__(self) -> None:
        self._frame, self._moment, self._is_moving = Frame(0, 0, 0), (-1, -1), False

    def frame(self, units: Array, slot: int, steps: int) -> Frame:
        shown = units[units["health"] > 0]
        shots = units["shot_at"][units["shot_at"] != NOBODY]
        shown = np.concatenate([shown, units[shots]]) if len(shown) else units
        best, now = Frame.around(shown, _MARGIN), self._frame
        best = replace(best, width=max(best.width, _NARROWEST))
        last_slot, last_steps = self._moment
        self._moment = slot, steps
        if (slot, steps) == (last_slot, last_steps) and steps and _shows(now, shown):
            return now
        if slot != last_slot or not 0 < steps - last_steps <= _LONGEST_GAP:
            self._frame, self._is_moving = best, False
        elif self._is_moving or now.width > _LOOSEST * best.width or not _shows(now, shown):
            halfway = Frame(*np.mean([astuple(now), astuple(best)], axis=0).tolist())
            self._frame = halfway if _shows(halfway, shown) else best
            self._is_moving = self._frame.width > 1.1 * best.width
        return self._frame


def _shows(frame: Frame, units: Array) -> bool:
    """With room for their bars and numbers."""
    reach = units["radius"] + 0.6
    across, up = abs(units["x"] - frame.x) + reach, abs(units["y"] - frame.y) + reach
    return bool(max(across.max(), up.max() * _ASPECT) <= frame.width / 2)


@lru_cache(maxsize=2)
def tiles(rows: tuple[str, ...]) -> list[tuple[str, list[tuple[float, float]]]]:
    """Each cell that has ground: its colour and its corners."""
    cells_XY = cells_of(rows)
    return [
        ({HIGH_CELL: _HIGH, CLIFF_CELL: _CLIFF}.get(cells_XY[cell], _GROUND), list(corners))
        for cell, corners in corner_cut(cells_XY != VOID_CELL).items()
        if min(cell) >= BORDER and max(cell) < SIZE - BORDER
    ]


class _View:
    """From map cells to pixels."""

    def __init__(self, rows: tuple[str, ...], frame: Frame) -> None:
        self.left, self.top = frame.x - frame.width / 2, frame.y + frame.width / _ASPECT / 2
        self.scale = _WIDTH * _SMOOTHING / frame.width
        self.ground = Image.new("RGB", (_WIDTH * _SMOOTHING, (_BANNER + _HEIGHT) * _SMOOTHING), _VOID)
        pen = ImageDraw.Draw(self.ground, "RGBA")
        for colour, corners in tiles(rows):
            x, y = corners[0]
            if max(abs(x - frame.x), abs(y - frame.y) * _ASPECT) < frame.width / 2 + 2:
                outline = [self.pixel(*corner) for corner in corners]
                pen.polygon(outline, colour)
                pen.line(outline, _GRID, _SMOOTHING)

    def pixel(self, x: float, y: float) -> tuple[float, float]:
        return float((x - self.left) * self.scale), float((self.top - y) * self.scale + _BANNER * _SMOOTHING)

    def box(self, unit: np.void, radius: float) -> list[tuple[float, float]]:
        return [
            self.pixel(unit["x"] - radius, unit["y"] + radius),
            self.pixel(unit["x"] + radius, unit["y"] - radius),
        ]


_view_of = lru_cache(maxsize=2)(_View)


def outline_of(unit: np.void) -> list[complex]:
    half = [complex(*point) for point in _SHAPES[list(unit_types())[unit["stock"]]]]
    return half + [point.conjugate() for point in reversed(half)]


def _draw_body(pen: ImageDraw.ImageDraw, view: _View, unit: np.void) -> None:
    side, radius = unit["army"], unit["radius"]
    pen.ellipse(view.box(unit, radius * 0.95), _SIDE_DARK[side] + "d0", _SIDE[side], _SMOOTHING)
    nose = complex(unit["facing_x"], unit["facing_y"]) * radius
    points = [point * nose for point in outline_of(unit)]
    pen.polygon([view.pixel(unit["x"] + point.real, unit["y"] + point.imag) for point in points], _SIDE[side])


def _draw_shot(pen: ImageDraw.ImageDraw, view: _View, unit: np.void, target: np.void) -> None:
    start, end = view.pixel(unit["x"], unit["y"]), view.pixel(target["x"], target["y"])
    colour = _SHOT[unit["army"]]
    if unit["weapon"] == BURST:
        radius = max(BURST_RADIUS, unit["radius"] + unit["range"] + unit["range_slop"])
        pen.ellipse(view.box(unit, radius), _ACID)
    elif unit["weapon"] == HEAL:
        pen.line([start, end], _HEALING, 3 * _SMOOTHING)
    elif unit["weapon"] == BEAMS:
        dx, dy = unit["beam_dx"] * BEAM_HALF_LENGTH, unit["beam_dy"] * BEAM_HALF_LENGTH
        ends = [view.pixel(target["x"] + sign * dx, target["y"] + sign * dy) for sign in (1, -1)]
        pen.polygon([start, *ends], (*colour[:3], 45))
        pen.line(ends, colour, 3 * _SMOOTHING)
    else:
        pen.line([start, end], colour, _SMOOTHING + 1)
        pen.ellipse(view.box(target, 0.13), (255, 245, 200, 235))


def _draw_bar(
    pen: ImageDraw.ImageDraw, left: float, top: float, width: float, height: float, share: float, colour: str
) -> None:
    pen.rectangle([left, top, left + width, top + height], (0, 0, 0, 170))
    if share > 0:
        pen.rectangle([left, top, left + width * share, top + height], colour)


def _draw_gauges(pen: ImageDraw.ImageDraw, view: _View, unit: np.void) -> None:
    (left, top), (right, _) = view.box(unit, unit["radius"])
    height, health = 2.5 * _SMOOTHING, float(unit["health"] / unit["max_health"])
    colour = ("#ff5252", "#ffd54f", "#66e08a")[math.ceil(3 * health) - 1]
    _draw_bar(pen, left, top - 1.5 * height, right - left, height, health, colour)
    if unit["max_shield"]:
        _draw_bar(
            pen, left, top - 2.7 * height, right - left, height, unit["shield"] / unit["max_shield"], _SHIELD
        )


_font = lru_cache(maxsize=32)(ImageFont.load_default)


def _draw_number(pen: ImageDraw.ImageDraw, view: _View, unit: np.void, number: int) -> None:
    size = int(min(max(0.95 * unit["radius"] * view.scale, 9 * _SMOOTHING), 15 * _SMOOTHING))
    centre = view.pixel(unit["x"], unit["y"])
    pen.text(centre, str(number), "white", _font(size), "mm", stroke_width=_SMOOTHING + 1, stroke_fill=_VOID)


def _draw_banner(pen: ImageDraw.ImageDraw, units: Array, caption: str) -> None:
    """Each side's survivors, and its health and shields in all."""
    pen.rectangle([0, 0, _WIDTH * _SMOOTHING, _BANNER * _SMOOTHING], _VOID)
    width, margin = 150 * _SMOOTHING, 14 * _SMOOTHING
    for side, (name, left) in enumerate(
        (("agents", margin), ("enemies", _WIDTH * _SMOOTHING - margin - width))
    ):
        team = units[units["army"] == side]
        alive = team[team["health"] > 0]
        share = (alive["health"] + alive["shield"]).sum() / max(
            (team["max_health"] + team["max_shield"]).sum(), 1
        )
        pen.text(
            (left, 9 * _SMOOTHING), f"{name} {len(alive)}/{len(team)}", _SIDE[side], font_size=13 * _SMOOTHING
        )
        _draw_bar(pen, left, 28 * _SMOOTHING, width, 4 * _SMOOTHING, share, _SIDE[side])
    pen.text(
        (_WIDTH * _SMOOTHING / 2, 21 * _SMOOTHING),
        caption,
        _TEXT,
        anchor="mm",
        align="center",
        font_size=13 * _SMOOTHING,
    )


def draw_battle(
    rows: tuple[str, ...], units: Array, caption: str, frame: Frame, army: int = 0
) -> NDArray[np.uint8]:
    """Each side is numbered from 0: agents as their rows are, and enemies as the attacks on them are."""
    units = units.copy()
    units["army"] ^= army  # The agents' army has the first colour.
    view = _view_of(rows, frame)
    picture = view.ground.copy()
    pen = ImageDraw.Draw(picture, "RGBA")
    alive = units[units["health"] > 0]
    for unit in units[units["health"] <= 0]:
        pen.ellipse(view.box(unit, unit["radius"] * 0.6), _SIDE_DARK[unit["army"]] + "70")
    for unit in alive[np.argsort(alive["mover"], kind="stable")]:
        _draw_body(pen, view, unit)
    for unit in units[units["shot_at"] != NOBODY]:
        _draw_shot(pen, view, unit, units[unit["shot_at"]])
    for unit in alive:
        _draw_gauges(pen, view, unit)
    for side in (1, 0):
        for number, unit in enumerate(units[units["army"] == side]):
            if unit["health"] > 0:
                _draw_number(pen, view, unit, number)
    _draw_banner(pen, units, caption)
    return np.array(picture.reduce(_SMOOTHING))
