"""Built-in Tennis as a batched environment."""

import numpy as np
from numpy.typing import NDArray

from parl_apps.envs.contract import Array, EnvSpec, Flags, Floats, Policy, Seeds, Step
from parl_apps.envs.scene import Stage
from parl_apps.envs.settings import GameSettings
from parl_apps.envs.simulator import Simulator
from parl_apps.envs.tennis import physics
from parl_apps.envs.tennis.drawing import court_poses, court_stage, draw_court
from parl_apps.envs.tennis.heuristic import MeetTheBall


def _spec(max_steps: int) -> EnvSpec:
    # A racket at the net can juggle the ball in and out of the gate, which pays at most every other tick.
    most_paid_in_step = physics.CROSSING_REWARD * ((physics.TICKS_PER_STEP + 1) // 2)
    most_paid = physics.CROSSING_REWARD * (physics.TICKS_PER_STEP * max_steps // 2)
    return EnvSpec(
        name="tennis",
        title="Tennis (built-in simulator, not Unity)",
        n_agents=2,
        obs_shape=(physics.FRAMES * physics.FRAME_SIZE,),
        n_actions=2,
        max_steps=max_steps,
        action_bounds=((-1.0, -1.0), (1.0, 1.0)),
        headline="mean_score",
        return_range=(physics.FAULT_REWARD, most_paid),
        reward_range=(physics.FAULT_REWARD, float(np.float32(most_paid_in_step))),
        random_steps=False,
        steps_per_second=1 / (physics.TICKS_PER_STEP * physics.TICK_SECONDS),
        hint="This is the built-in simulator. To play a Unity build instead, pass --env unity:PATH.",
    )


class Tennis(Simulator):
    def __init__(self, n_envs: int, max_steps: int) -> None:
        super().__init__(_spec(max_steps), np.zeros((n_envs, physics.WORLD_SIZE)))

    def reset(self, which_E: Flags, seed_E: Seeds) -> Step:
        physics.reset(*self._slots, self._per_slot(which_E, np.bool_), self._per_slot(seed_E, np.uint64))
        return self._now()

    def step(self, action_EN: Array) -> Step:
        return self._advance(physics.step, self._per_slot(action_EN, np.float32, 2, 2))

    def _measures(self) -> dict[str, Array]:
        return_EN = self.world_EF[:, physics.RETURNS :]
        return {"mean_score": np.maximum(return_EN[:, 0], return_EN[:, 1])}

    def draw(self, slot: int) -> NDArray[np.uint8]:
        return draw_court(self.world_EF[slot])

    def stage(self, slot: int) -> Stage:
        return court_stage()

    def poses(self, slot: int) -> Floats:
        return court_poses(self.world_EF[slot])

    def heuristic(self) -> Policy:
        return MeetTheBall()


def make(argument: str, n_envs: int, game: GameSettings, training: bool) -> Tennis:
    return Tennis(n_envs, min(game.max_episode_steps or physics.STEP_LIMIT, physics.STEP_LIMIT))
