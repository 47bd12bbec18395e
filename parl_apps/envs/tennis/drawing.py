"""A side view of the court."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from parl_apps.envs.contract import Array
from parl_apps.envs.tennis import physics

_WIDTH, _HEIGHT, _PIXELS_PER_UNIT, _TOP_Y = 640, 304, 25, 8.2
_COLOURS = {physics.LEFT: "#5aa9ff", physics.RIGHT: "#ff8a5c"}


def _pixel(x: float, y: float) -> tuple[float, float]:
    return _WIDTH / 2 + x * _PIXELS_PER_UNIT, (_TOP_Y - y) * _PIXELS_PER_UNIT


def _racket_corners(world_F: Array, agent: int) -> list[tuple[float, float]]:
    x, y = world_F[physics.BODY * agent :][:2]
    corners = []
    for face, end in ((1, 1), (1, -1), (-1, -1), (-1, 1)):
        across, along = face * physics.HALF_THICKNESS - physics.CENTRE_BEHIND, end * physics.HALF_LENGTH
        own_x = x + across * physics.FACE_X - along * physics.FACE_Y
        corners.append(
            _pixel(physics.mirror(agent) * own_x, y + across * physics.FACE_Y + along * physics.FACE_X)
        )
    return corners


def draw_court(world_F: Array) -> NDArray[np.uint8]:
    picture = Image.new("RGB", (_WIDTH, _HEIGHT), "#3c5a48")
    pen = ImageDraw.Draw(picture)
    pen.rectangle([_pixel(-physics.WALL_X, _TOP_Y), _pixel(physics.WALL_X, physics.FLOOR_Y)], "#151b24")
    pen.line([_pixel(0, physics.NET_TOP), _pixel(0, physics.FLOOR_Y)], "#e8e8e8", width=3)
    for agent, colour in _COLOURS.items():
        pen.polygon(_racket_corners(world_F, agent), colour)
        score = f"{world_F[physics.RETURNS + agent]:.2f}"
        pen.text(_pixel(-10.5 * physics.mirror(agent), 7.4), score, colour, anchor="mm", font_size=16)
    pen.text(_pixel(0, 7.4), f"step {world_F[physics.STEPS]:.0f}", "#9aa5b1", anchor="mm", font_size=14)
    x, y = world_F[physics.BALL :][:2]
    radius = physics.BALL_RADIUS
    pen.ellipse([_pixel(x - radius, y + radius), _pixel(x + radius, y - radius)], "#e3f25b")
    return np.array(picture)
