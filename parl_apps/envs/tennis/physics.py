"""The rules and physics of the Udacity Tennis build, quirks included.

A slot's world is one float64 row. The ball is in court coordinates. Each racket is in its own mirrored
frame, where it stands at negative x and faces the net at 0.
"""

import math

from parl_apps.envs.contract import Array, Flags, Floats, Seeds
from parl_apps.envs.simulator import uniform
from parl_apps.runtime.compiled import cached

RIGHT, LEFT = 0, 1
"""The agents, in the order that the build lists them."""
X, Y, VX, VY = range(4)
"""Offsets within a body. Agent `n`'s racket starts at column `BODY * n`."""
BODY = 4
BALL, LEFT_HIT_LAST, IN_GATE, STEPS, RETURNS = 8, 12, 13, 14, 15
WORLD_SIZE = RETURNS + 2

FRAME_SIZE, FRAMES = 8, 3
TICKS_PER_STEP, TICK_SECONDS, GRAVITY = 5, 0.02, 9.81
STEP_LIMIT = 1001
CROSSING_REWARD, FAULT_REWARD = 0.1, -0.01

FLOOR_Y, WALL_X, NET_TOP, NET_HALF_WIDTH, GATE_TOP = -3.25, 12.27, -1.0, 0.05, 9.0
BALL_RADIUS, BALL_MASS, BALL_MAX_SPEED, SERVE_Y = 0.5, 0.75, 9.0, 6.0
RACKET_MASS, RACKET_SPEED, JUMP_SPEED, JUMP_BELOW_Y, RACKET_FRONT_X = 4.0, 30.0, 7.0, -1.5, -1.0
FACE_X, FACE_Y = math.cos(math.radians(55)), math.sin(math.radians(55))
"""The normal of the racket's face."""
HALF_THICKNESS, HALF_LENGTH, CENTRE_BEHIND = 0.55, 0.9375, 0.5
RACKET_REST_Y = FLOOR_Y + (CENTRE_BEHIND + HALF_THICKNESS) * FACE_Y + HALF_LENGTH * FACE_X
RACKET_BACK_X = -WALL_X + (CENTRE_BEHIND + HALF_THICKNESS) * FACE_X + HALF_LENGTH * FACE_Y
CONTACT_DISTANCE = BALL_RADIUS + 0.02
MIN_BOUNCE_SPEED = 2.0
NOBODY = -1


@cached()
def mirror(agent: int) -> float:
    return 1.0 if agent == LEFT else -1.0


@cached()
def _observe(world_F: Array, obs_NO: Floats) -> None:
    newest = FRAME_SIZE * (FRAMES - 1)
    for agent in range(2):
        for column in range(newest):
            obs_NO[agent, column] = obs_NO[agent, column + FRAME_SIZE]
        for offset in range(BODY):
            obs_NO[agent, newest + offset] = world_F[BODY * agent + offset]
        obs_NO[agent, newest + 4] = mirror(agent) * world_F[BALL + X]
        obs_NO[agent, newest + 5] = world_F[BALL + Y]
        # The build means to give the ball's velocity here, but repeats the racket's.
        obs_NO[agent, newest + 6] = world_F[BODY * agent + VX]
        obs_NO[agent, newest + 7] = world_F[BODY * agent + VY]


@cached()
def serve(
    world_F: Array, obs_NO: Floats, right_x: float, left_x: float, ball_x: float, ticks_fallen: int
) -> None:
    """Open an episode with the rackets at rest and the ball already `ticks_fallen` into its drop."""
    world_F[:] = 0.0
    obs_NO[:] = 0.0
    world_F[BODY * RIGHT + X], world_F[BODY * LEFT + X] = right_x, left_x
    world_F[BODY * RIGHT + Y] = world_F[BODY * LEFT + Y] = JUMP_BELOW_Y
    world_F[BALL + X] = ball_x
    world_F[BALL + Y] = SERVE_Y - GRAVITY * TICK_SECONDS**2 * ticks_fallen * (ticks_fallen + 1) / 2
    world_F[BALL + VY] = -GRAVITY * TICK_SECONDS * ticks_fallen
    _observe(world_F, obs_NO)


@cached()
def _strike(world_F: Array, agent: int) -> None:
    """One frictionless impulse between the ball and a racket, if they touch."""
    racket, side = BODY * agent, mirror(agent)
    x = side * world_F[BALL + X] - (world_F[racket + X] - CENTRE_BEHIND * FACE_X)
    y = world_F[BALL + Y] - (world_F[racket + Y] - CENTRE_BEHIND * FACE_Y)
    across, along = x * FACE_X + y * FACE_Y, y * FACE_X - x * FACE_Y
    gap_across, gap_along = abs(across) - HALF_THICKNESS, abs(along) - HALF_LENGTH
    out_across, out_along = max(gap_across, 0.0), max(gap_along, 0.0)
    distance = math.sqrt(out_across**2 + out_along**2)
    if distance >= CONTACT_DISTANCE:
        return
    world_F[LEFT_HIT_LAST] = agent == LEFT
    if distance == 0.0:  # The ball's centre is inside the racket, and leaves by the nearest side.
        out_across, out_along, distance = (1.0, 0.0, 1.0) if gap_across > gap_along else (0.0, 1.0, 1.0)
    across, along = math.copysign(out_across, across) / distance, math.copysign(out_along, along) / distance
    normal_x, normal_y = across * FACE_X - along * FACE_Y, across * FACE_Y + along * FACE_X
    closing_speed = (world_F[racket + VX] - side * world_F[BALL + VX]) * normal_x
    closing_speed += (world_F[racket + VY] - world_F[BALL + VY]) * normal_y
    if closing_speed > 0.0:
        restitution = 1.0 if closing_speed >= MIN_BOUNCE_SPEED else 0.0
        impulse = (1.0 + restitution) * closing_speed / (1 / BALL_MASS + 1 / RACKET_MASS)
        world_F[BALL + VX] += side * impulse * normal_x / BALL_MASS
        world_F[BALL + VY] += impulse * normal_y / BALL_MASS
        world_F[racket + VX] -= impulse * normal_x / RACKET_MASS
        world_F[racket + VY] -= impulse * normal_y / RACKET_MASS


@cached()
def _referee(world_F: Array, reward_N: Floats) -> int:
    """Pays for leaving the gate above the net. Returns the agent who ended the rally, or `NOBODY`."""
    x, y = world_F[BALL + X], world_F[BALL + Y]
    in_gate = x**2 + max(NET_TOP - y, y - GATE_TOP, 0.0) ** 2 < BALL_RADIUS**2
    if world_F[IN_GATE] and not in_gate:
        reward_N[LEFT if world_F[LEFT_HIT_LAST] else RIGHT] += CROSSING_REWARD
        # The build now takes Left for the hitter, whoever it was, so Left also pays for Right's long shots.
        world_F[LEFT_HIT_LAST] = 1.0
    world_F[IN_GATE] = in_gate
    if y - FLOOR_Y < CONTACT_DISTANCE:
        return LEFT if x < 0.0 else RIGHT
    in_net = max(abs(x) - NET_HALF_WIDTH, 0.0) ** 2 + max(y - NET_TOP, 0.0) ** 2 < CONTACT_DISTANCE**2
    if in_net or WALL_X - abs(x) < CONTACT_DISTANCE:
        return LEFT if world_F[LEFT_HIT_LAST] else RIGHT
    return NOBODY


@cached()
def _tick(world_F: Array, action_NA: Floats, reward_N: Floats) -> int:
    """Velocities first, then contacts at the old positions, then positions. Returns as `_referee` does."""
    for column in range(BALL + VX, BALL + VY + 1):
        world_F[column] = min(max(world_F[column], -BALL_MAX_SPEED), BALL_MAX_SPEED)
    world_F[BALL + VY] -= GRAVITY * TICK_SECONDS
    for agent in range(2):
        racket = BODY * agent
        if action_NA[agent, 1] > 0.5 and world_F[racket + Y] < JUMP_BELOW_Y:
            world_F[racket + VY] = JUMP_SPEED
        world_F[racket + VY] -= GRAVITY * TICK_SECONDS
        world_F[racket + VX] = RACKET_SPEED * min(max(action_NA[agent, 0], -1.0), 1.0)
        world_F[racket + X] = min(world_F[racket + X], RACKET_FRONT_X)
        _strike(world_F, agent)
    at_fault = _referee(world_F, reward_N)
    for body in range(0, BALL + 1, BODY):
        world_F[body + X] += world_F[body + VX] * TICK_SECONDS
        world_F[body + Y] += world_F[body + VY] * TICK_SECONDS
    for racket in range(0, BALL, BODY):
        if world_F[racket + X] < RACKET_BACK_X:
            world_F[racket + X], world_F[racket + VX] = RACKET_BACK_X, 0.0
        if world_F[racket + Y] < RACKET_REST_Y:
            world_F[racket + Y], world_F[racket + VY] = RACKET_REST_Y, 0.0
    return at_fault


@cached()
def reset(
    world_EF: Array,
    obs_ENO: Floats,
    reward_EN: Floats,
    terminated_E: Flags,
    truncated_E: Flags,
    which_E: Flags,
    seed_E: Seeds,
) -> None:
    reward_EN[:] = 0.0
    for slot in range(len(world_EF)):
        if which_E[slot]:
            seed = seed_E[slot]
            right_x, left_x = -8 + 2 * uniform(seed, 0), -8 + 2 * uniform(seed, 1)
            ball_x = math.copysign(6 + 2 * uniform(seed, 2), uniform(seed, 3) - 0.5)
            # The build serves as a rally ends, so the ball falls for the rest of that step and one tick more.
            ticks_fallen = 1 + int(TICKS_PER_STEP * uniform(seed, 4))
            serve(world_EF[slot], obs_ENO[slot], right_x, left_x, ball_x, ticks_fallen)
            terminated_E[slot] = truncated_E[slot] = False


@cached()
def step(
    world_EF: Array,
    obs_ENO: Floats,
    reward_EN: Floats,
    terminated_E: Flags,
    truncated_E: Flags,
    action_ENA: Floats,
    max_steps: int,
) -> None:
    reward_EN[:] = 0.0
    for slot in range(len(world_EF)):
        if terminated_E[slot] or truncated_E[slot]:
            continue
        world_F, reward_N = world_EF[slot], reward_EN[slot]
        for _ in range(TICKS_PER_STEP):
            at_fault = _tick(world_F, action_ENA[slot], reward_N)
            if at_fault != NOBODY:
                reward_N[at_fault] += FAULT_REWARD
                reward_N[1 - at_fault] = 0.0
                terminated_E[slot] = True
                break
        world_F[STEPS] += 1
        for agent in range(2):
            world_F[RETURNS + agent] += reward_N[agent]
        truncated_E[slot] = not terminated_E[slot] and world_F[STEPS] >= max_steps
        _observe(world_F, obs_ENO[slot])
