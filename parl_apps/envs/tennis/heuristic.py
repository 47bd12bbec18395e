"""The scripted Tennis player."""

import numpy as np

from parl_apps.envs.contract import Array, Floats, Step
from parl_apps.envs.tennis.physics import FRAME_SIZE, RACKET_SPEED, TICK_SECONDS, TICKS_PER_STEP

_REACH_PER_STEP = RACKET_SPEED * TICK_SECONDS * TICKS_PER_STEP
_LEAD_STEPS, _BEHIND_BALL, _WAITING_X, _JUMP_UNDER_Y = 1.0, 0.6, -2.0, 1.0


class MeetTheBall:
    """Stay just behind the ball and jump into it as it comes down. It reads observations alone."""

    memory_size = 0

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        before_ENF, now_ENF = (
            step.obs_ENO[..., -2 * FRAME_SIZE : -FRAME_SIZE],
            step.obs_ENO[..., -FRAME_SIZE:],
        )
        racket_x, ball_x, ball_y = now_ENF[..., 0], now_ENF[..., 4], now_ENF[..., 5]
        # The frame before an episode's first is all zeros.
        ball_dx = np.where(before_ENF[..., 0] == 0, 0, ball_x - before_ENF[..., 4])
        target_x = np.minimum(ball_x + _LEAD_STEPS * ball_dx - _BEHIND_BALL, _WAITING_X)
        run = np.clip((target_x - racket_x) / _REACH_PER_STEP, -1, 1)
        jump = (ball_x < 0) & (ball_y < _JUMP_UNDER_Y)
        return np.stack([run, jump], axis=-1).astype(np.float32), memory_ENM
