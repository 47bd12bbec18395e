"""A side view of the court."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from parl_apps.envs.contract import Array, Floats
from parl_apps.envs.scene import Outline, Piece, Stage, Table, box
from parl_apps.envs.tennis import physics

_WIDTH, _HEIGHT, _PIXELS_PER_UNIT, _TOP_Y = 640, 304, 25, 8.2
_COLOURS = {physics.LEFT: "#5aa9ff", physics.RIGHT: "#ff8a5c"}


def _pixel(x: float, y: float) -> tuple[float, float]:
    return _WIDTH / 2 + x * _PIXELS_PER_UNIT, (_TOP_Y - y) * _PIXELS_PER_UNIT


def _racket(agent: int, x: float = 0, y: float = 0) -> Outline:
    corners = []
    for face, end in ((1, 1), (1, -1), (-1, -1), (-1, 1)):
        across, along = face * physics.HALF_THICKNESS - physics.CENTRE_BEHIND, end * physics.HALF_LENGTH
        own_x = x + across * physics.FACE_X - along * physics.FACE_Y
        corners.append((physics.mirror(agent) * own_x, y + across * physics.FACE_Y + along * physics.FACE_X))
    return corners


def court_stage() -> Stage:
    wall, floor = physics.WALL_X, physics.FLOOR_Y
    ground = [
        ("#3c5a48", box(-wall - 0.5, floor - 0.7, wall + 0.5, _TOP_Y)),
        ("#151b24", box(-wall, floor, wall, _TOP_Y)),
        ("#e8e8e8", box(-0.06, floor, 0.06, physics.NET_TOP)),
    ]
    rackets = [Piece(f"{side} racket", 1.2, _racket(n), 1 - n) for n, side in enumerate(("right", "left"))]
    columns = ("x", "y", "speed x", "speed y", "ball x", "ball y", "speed x again", "speed y again")
    frames = Table(0, columns, ["two steps ago", "one step ago", "now"])
    return Stage(
        ground, [*rackets, Piece("ball", physics.BALL_RADIUS)], [["run", "jump"]] * 2, [[frames]] * 2
    )


def court_poses(world_F: Array) -> Floats:
    bodies = world_F[: physics.BALL + physics.BODY].reshape(3, physics.BODY)
    signs = physics.mirror(0), physics.mirror(1), 1
    return np.array(
        [(s * x, y, 0, 0, 0, -1) for s, (x, y, _, _) in zip(signs, bodies, strict=True)], np.float32
    )


def draw_court(world_F: Array) -> NDArray[np.uint8]:
    picture = Image.new("RGB", (_WIDTH, _HEIGHT), "#3c5a48")
    pen = ImageDraw.Draw(picture)
    pen.rectangle([_pixel(-physics.WALL_X, _TOP_Y), _pixel(physics.WALL_X, physics.FLOOR_Y)], "#151b24")
    pen.line([_pixel(0, physics.NET_TOP), _pixel(0, physics.FLOOR_Y)], "#e8e8e8", width=3)
    for agent, colour in _COLOURS.items():
        corners = _racket(agent, *world_F[physics.BODY * agent :][:2])
        pen.polygon([_pixel(*corner) for corner in corners], colour)
        score = f"{world_F[physics.RETURNS + agent]:.2f}"
        pen.text(_pixel(-10.5 * physics.mirror(agent), 7.4), score, colour, anchor="mm", font_size=16)
    pen.text(_pixel(0, 7.4), f"step {world_F[physics.STEPS]:.0f}", "#9aa5b1", anchor="mm", font_size=14)
    x, y = world_F[physics.BALL :][:2]
    radius = physics.BALL_RADIUS
    pen.ellipse([_pixel(x - radius, y + radius), _pixel(x + radius, y - radius)], "#e3f25b")
    return np.array(picture)
