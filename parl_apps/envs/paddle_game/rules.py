"""The paddle game's rules. A slot's world is one row of integers; the origin is the centre and y is up."""

from parl_apps.envs.contract import Array, Flags, Floats, Seeds
from parl_apps.envs.simulator import uniform
from parl_apps.runtime.compiled import cached

PADDLE_X, BALL_X, BALL_Y, BALL_DX, BALL_DY, STEPS, HITS = range(7)
WORLD_SIZE = 7
LEFT, STAY, RIGHT = range(3)

EDGE, HIT_Y, HIT_REACH, BALL_SPEED = 290, -250, 55, 3
PADDLE_STRIDE, PADDLE_LIMIT = 20, 240
START_Y, START_SPREAD_X, START_SPREAD_Y = 100, 270, 99
HIT_REWARD, MISS_REWARD, MOVE_REWARD = 3.0, -3.0, -0.1
UNITS_PER_OBS = 100
STEPS_BETWEEN_HITS = 361


@cached()
def _observe(world_F: Array, obs_O: Floats) -> None:
    for column in range(BALL_DY + 1):
        obs_O[column] = world_F[column] / (UNITS_PER_OBS if column < BALL_DX else 1)


@cached()
def _on_lattice(fraction: float, limit: int, stride: int) -> int:
    """The multiple of `stride` that lies `fraction` of the way from `-limit` to `limit`."""
    return int(fraction * (2 * limit // stride + 1)) * stride - limit


@cached()
def reset(
    world_EF: Array,
    obs_ENO: Floats,
    reward_EN: Floats,
    terminated_E: Flags,
    truncated_E: Flags,
    which_E: Flags,
    seed_E: Seeds,
    fixed_start: bool,
) -> None:
    for slot in range(len(world_EF)):
        reward_EN[slot, 0] = 0.0
        if not which_E[slot]:
            continue
        world_F, seed = world_EF[slot], seed_E[slot]
        world_F[:] = 0
        world_F[BALL_Y], world_F[BALL_DX], world_F[BALL_DY] = START_Y, BALL_SPEED, -BALL_SPEED
        if not fixed_start:
            # The lowest ball takes 84 steps to land, and the paddle crosses the field in 24.
            world_F[PADDLE_X] = _on_lattice(uniform(seed, 0), PADDLE_LIMIT, PADDLE_STRIDE)
            world_F[BALL_X] = _on_lattice(uniform(seed, 1), START_SPREAD_X, BALL_SPEED)
            world_F[BALL_Y] += _on_lattice(uniform(seed, 2), START_SPREAD_Y, BALL_SPEED)
            world_F[BALL_DX] *= 1 if uniform(seed, 3) < 0.5 else -1
        terminated_E[slot] = truncated_E[slot] = False
        _observe(world_F, obs_ENO[slot, 0])


@cached()
def step(
    world_EF: Array,
    obs_ENO: Floats,
    reward_EN: Floats,
    terminated_E: Flags,
    truncated_E: Flags,
    action_E: Array,
    max_steps: int,
) -> None:
    for slot in range(len(world_EF)):
        reward_EN[slot, 0] = 0.0
        if terminated_E[slot] or truncated_E[slot]:
            continue
        world_F, reward = world_EF[slot], 0.0
        if action_E[slot] != STAY:
            stride = -PADDLE_STRIDE if action_E[slot] == LEFT else PADDLE_STRIDE
            world_F[PADDLE_X] = min(max(world_F[PADDLE_X] + stride, -PADDLE_LIMIT), PADDLE_LIMIT)
            reward += MOVE_REWARD
        x, y = world_F[BALL_X] + world_F[BALL_DX], world_F[BALL_Y] + world_F[BALL_DY]
        if abs(x) > EDGE:
            x = EDGE if x > 0 else -EDGE
            world_F[BALL_DX] *= -1
        if y > EDGE:
            y = EDGE
            world_F[BALL_DY] *= -1
        elif y < -EDGE:
            reward += MISS_REWARD
            terminated_E[slot] = True
        elif abs(y - HIT_Y) < 2 and abs(x - world_F[PADDLE_X]) < HIT_REACH:
            reward += HIT_REWARD
            world_F[BALL_DY] *= -1
            world_F[HITS] += 1
        world_F[BALL_X], world_F[BALL_Y] = x, y
        world_F[STEPS] += 1
        reward_EN[slot, 0] = reward
        truncated_E[slot] = not terminated_E[slot] and world_F[STEPS] >= max_steps
        _observe(world_F, obs_ENO[slot, 0])
