"""The paddle game as a batched environment, with its picture and its scripted player."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from parl_apps.envs.contract import Array, EnvSpec, Flags, Floats, Policy, Seeds, Step
from parl_apps.envs.paddle_game import rules
from parl_apps.envs.scene import Piece, Stage, Table, box
from parl_apps.envs.settings import GameSettings
from parl_apps.envs.simulator import Simulator

DEFAULT_MAX_STEPS = 2000
"""Good play never ends by itself."""
_PICTURE_SIZE, _FIELD_SIZE = 304, 600


def _spec(max_steps: int, fixed_start: bool) -> EnvSpec:
    lowest_start = rules.START_Y - (0 if fixed_start else rules.START_SPREAD_Y)
    first_hit = -((rules.HIT_Y - lowest_start) // rules.BALL_SPEED)
    most_hits = 1 + (max_steps - first_hit) // rules.STEPS_BETWEEN_HITS
    # Rewards are float32, in which a move costs a hair more than 0.1.
    move_reward = float(np.float32(rules.MOVE_REWARD))
    return EnvSpec(
        name="paddle",
        title="Paddle game (built-in simulator)",
        n_agents=1,
        obs_shape=(5,),
        n_actions=3,
        max_steps=max_steps,
        return_range=(move_reward * max_steps + rules.MISS_REWARD, rules.HIT_REWARD * most_hits),
        reward_range=(rules.MOVE_REWARD + rules.MISS_REWARD, rules.HIT_REWARD),
        random_steps=False,
        steps_per_second=100.0,
    )


class WaitAtTheLanding:
    """Work out where the ball will come down, and move no further than needed to reach it."""

    memory_size = 0

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        paddle_x, ball_x, ball_y = np.moveaxis(step.obs_ENO[..., :3] * rules.UNITS_PER_OBS, -1, 0)
        dx, dy = step.obs_ENO[..., rules.BALL_DX], step.obs_ENO[..., rules.BALL_DY]
        travel = np.where(dy < 0, ball_y, 2 * rules.EDGE - ball_y) - rules.HIT_Y
        unfolded_x = ball_x + np.sign(dx) * travel
        landing_x = np.abs((unfolded_x - rules.EDGE) % (4 * rules.EDGE) - 2 * rules.EDGE) - rules.EDGE
        # Each wall holds the ball back by up to a step, so the estimate needs a margin.
        reach = rules.HIT_REACH - rules.BALL_SPEED
        gap = landing_x - paddle_x
        return rules.STAY + (gap > reach).astype(np.int64) - (gap < -reach), memory_ENM


class PaddleGame(Simulator):
    def __init__(self, n_envs: int, max_steps: int, fixed_start: bool) -> None:
        super().__init__(_spec(max_steps, fixed_start), np.zeros((n_envs, rules.WORLD_SIZE), np.int64))
        self._fixed_start = fixed_start

    def reset(self, which_E: Flags, seed_E: Seeds) -> Step:
        which_E, seed_E = self._per_slot(which_E, np.bool_), self._per_slot(seed_E, np.uint64)
        rules.reset(*self._slots, which_E, seed_E, self._fixed_start)
        return self._now()

    def step(self, action_EN: Array) -> Step:
        return self._advance(rules.step, self._per_slot(action_EN, np.int64))

    def _measures(self) -> dict[str, Array]:
        hits_E = self.world_EF[:, rules.HITS]
        missed_E = self.world_EF[:, rules.BALL_Y] < rules.HIT_Y - 1
        return {"hit_rate": hits_E / np.maximum(hits_E + missed_E, 1), "mean_hits": hits_E}

    def draw(self, slot: int) -> NDArray[np.uint8]:
        paddle_x, ball_x, ball_y, _, _, steps, hits = self.world_EF[slot].tolist()

        def pixels(x: int, y: int, half_width: int, half_height: int) -> list[float]:
            edges = (x - half_width, -y - half_height, x + half_width, -y + half_height)
            return [_PICTURE_SIZE * (edge / _FIELD_SIZE + 0.5) for edge in edges]

        picture = Image.new("RGB", (_PICTURE_SIZE, _PICTURE_SIZE), "#151b24")
        pen = ImageDraw.Draw(picture)
        pen.text((8, 6), f"step {steps}   hits {hits}", "#9aa5b1", font_size=14)
        pen.rectangle(pixels(paddle_x, rules.HIT_Y - 25, 50, 10), "#5aa9ff")
        pen.ellipse(pixels(ball_x, ball_y, 10, 10), "#e3f25b")
        return np.array(picture)

    def stage(self, slot: int) -> Stage:
        half = _FIELD_SIZE / 2
        pieces = [Piece("paddle", 56, box(-50, -10, 50, 10), army=0), Piece("ball", 10)]
        seen = Table(0, ("paddle x", "ball x", "ball y", "ball speed x", "ball speed y"), [""])
        return Stage(
            [("#222b38", box(-half, -half, half, half))], pieces, [["left", "stay", "right"]], [[seen]]
        )

    def poses(self, slot: int) -> Floats:
        paddle_x, ball_x, ball_y = self.world_EF[slot, : rules.BALL_DX]
        return np.array(
            [(paddle_x, rules.HIT_Y - 25, 0, 0, 0, -1), (ball_x, ball_y, 0, 0, 0, -1)], np.float32
        )

    def heuristic(self) -> Policy:
        return WaitAtTheLanding()


def make(argument: str, n_envs: int, game: GameSettings, training: bool) -> PaddleGame:
    return PaddleGame(n_envs, game.max_episode_steps or DEFAULT_MAX_STEPS, game.fixed_start)
