"""Atari games with DQN's standard preprocessing, straight on the emulator so that all state can be saved."""

from functools import cache
from typing import Any

import gymnasium
import numpy as np
from PIL import Image

from parl_apps.envs.adapters.gym import ATARI_ENTRY_POINT
from parl_apps.envs.adapters.names import find_name
from parl_apps.envs.adapters.slots import Outcome, RestorableDrawableSlots
from parl_apps.envs.contract import Array, EnvSpec, Floats, Snapshot
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError, pip_command
from parl_apps.runtime.watchdog import tick

try:
    import ale_py  # an extra
except ImportError:
    raise UserError(f"atari: games need the Atari extra: {pip_command('install', 'ale-py')}") from None

FRAME_SIZE, STACK, FRAMES_PER_STEP, MAX_NOOPS, FRAME_LIMIT = 84, 4, 4, 30, 108_000
NOOP = -1
"""Comes after the game's own actions, since those of Backgammon and VideoCheckers have no no-op."""
_SPARE_STATE_BYTES = 2048
"""The emulator writes its random state as decimal text, whose length varies."""
_SCORE_LIMITS = {"pong": (-21.0, 21.0), "freeway": (0.0, np.inf)}


@cache
def _area_weights(size: int) -> Floats:
    """`[FRAME_SIZE, size]`: the share of each new pixel that each old one covers."""
    edges = np.linspace(0, size, FRAME_SIZE + 1)[:, None]
    overlap = np.minimum(edges[1:], np.arange(size) + 1) - np.maximum(edges[:-1], np.arange(size))
    return (overlap.clip(0) * FRAME_SIZE / size).astype(np.float32)


def shrink(screen_HWC: Array) -> Array:
    """Greyscale, then 84 x 84 by area. Pillow's box filter gives a straddling pixel wholly to one side."""
    grey_HW = np.asarray(Image.fromarray(screen_HWC).convert("L"), np.float32)
    height, width = grey_HW.shape
    return np.rint(_area_weights(height) @ grey_HW @ _area_weights(width).T).astype(np.uint8)


class AtariGame:
    def __init__(self, rom: str, stickiness: float, episode_per_life: bool) -> None:
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self._ale: Any = ale_py.ALEInterface()
        # Sticky actions are drawn here instead: the emulator can be seeded only by loading the game again.
        self._ale.setFloat("repeat_action_probability", 0.0)
        self._ale.setInt("random_seed", 0)
        self._ale.setInt("max_num_frames_per_episode", FRAME_LIMIT)
        self._ale.loadROM(ale_py.roms.get_rom_path(rom))  # type: ignore[arg-type]
        self._ale.reset_game()
        minimal = self._ale.getMinimalActionSet()
        self.n_actions, self._actions = len(minimal), [*minimal, ale_py.Action.NOOP]
        # Every game's first no-op. Resetting can stop mid-frame (Q*bert), which no saved state records.
        self._ale.act(self._actions[NOOP])
        tick()
        self._stickiness, self._episode_per_life = stickiness, episode_per_life
        self._switched_on = self._ale.cloneState(include_rng=True)
        self._first_screen = self._ale.getScreenRGB()
        self._state_bytes = len(self._switched_on.serialize()) + _SPARE_STATE_BYTES
        self._stack = np.zeros((STACK, FRAME_SIZE, FRAME_SIZE), np.uint8)
        self._seed, self._held_action, self._score, self._between_lives = 0, NOOP, 0.0, False

    def _hold(self, action: int) -> tuple[float, Array]:
        """The points for holding an action, and the brighter of the last two screens: sprites flicker."""
        sticks = np.zeros(FRAMES_PER_STEP, np.bool_)
        if self._stickiness:
            chance = np.random.default_rng([self._seed, self._ale.getEpisodeFrameNumber()])
            sticks = chance.random(FRAMES_PER_STEP) < self._stickiness
        points, screens = 0.0, []
        for frame in range(FRAMES_PER_STEP):
            if not sticks[frame]:
                self._held_action = action
            points += self._ale.act(self._actions[self._held_action])
            game_over = self._ale.game_over()
            if game_over or frame >= FRAMES_PER_STEP - 2:
                screens.append(self._ale.getScreenRGB())
            if game_over:
                break
        return points, shrink(np.maximum(screens[0], screens[-1]))

    def reset(self, seed: int) -> Outcome:
        self._seed, self._score = seed, 0.0
        if self._between_lives:
            # Going on with the same game lets the agent meet its later stages.
            _, frame = self._hold(NOOP)
        else:
            self._ale.restoreState(self._switched_on)
            self._held_action = NOOP
            noops = np.random.default_rng(seed).integers(MAX_NOOPS)
            for _ in range(noops):
                self._ale.act(self._actions[NOOP])
            frame = shrink(self._ale.getScreenRGB() if noops else self._first_screen)
        if self._actions[1] == ale_py.Action.FIRE:
            self._hold(1)
            _, frame = self._hold(2)
        went_on, self._between_lives = self._between_lives, False
        if went_on and self._ale.game_over():
            return self.reset(seed)
        self._stack[:] = frame
        return Outcome(self._stack)

    def step(self, action_N: Array) -> Outcome:
        lives = self._ale.lives()
        points, frame = self._hold(int(action_N[0]))
        self._stack[:-1], self._stack[-1] = self._stack[1:], frame
        self._score += points
        life_over = self._episode_per_life and 0 < self._ale.lives() < lives
        self._between_lives = life_over and not self._ale.game_over()
        terminated = life_over or self._ale.game_over(with_truncation=False)
        measures = {"mean_score": self._score}
        return Outcome(
            self._stack, np.sign(points), terminated, self._ale.game_truncated(), measures=measures
        )

    def snapshot(self) -> Snapshot:
        """Lives and frame counts are in the emulator's state, and pooling never looks back past a step."""
        state = self._ale.cloneState(include_rng=True).serialize()
        return {
            "emulator": np.frombuffer(state.ljust(self._state_bytes, b"\0"), np.uint8),
            "emulator_bytes": np.array(len(state)),
            "sticky_seed": np.array(self._seed if self._stickiness else 0, np.uint64),
            "held_action": np.array(self._held_action if self._stickiness else 0),
            "between_lives": np.array(self._between_lives),
        }

    def restore(self, snapshot: Snapshot) -> None:
        self._ale.restoreState(ale_py.ALEState(snapshot["emulator"][: snapshot["emulator_bytes"]].tobytes()))
        self._stack[:] = snapshot["obs"][0]
        self._score = float(snapshot["mean_score"])
        self._seed, self._held_action = int(snapshot["sticky_seed"]), int(snapshot["held_action"])
        self._between_lives = bool(snapshot["between_lives"])

    def draw(self) -> Any:
        """Restoring does not redraw the screen; the next step does."""
        return self._ale.getScreenRGB()

    def close(self) -> None:
        """The emulator holds only memory."""


def make(argument: str, n_envs: int, game: GameSettings, training: bool) -> RestorableDrawableSlots:
    ids = (game_id for game_id, entry in gymnasium.registry.items() if entry.entry_point == ATARI_ENTRY_POINT)
    registration = gymnasium.registry[find_name("Atari game", argument, ids)]
    rom, stickiness = registration.kwargs["game"], registration.kwargs["repeat_action_probability"]
    games = [AtariGame(rom, stickiness, episode_per_life=training) for _ in range(n_envs)]
    n_actions = games[0].n_actions
    if game.restrict_actions > n_actions:
        raise UserError(
            f"--restrict-actions is {game.restrict_actions}, but {registration.id} has only {n_actions}"
        )
    step_limit = FRAME_LIMIT // FRAMES_PER_STEP
    max_steps = min(game.max_episode_steps or step_limit, step_limit)
    lowest, highest = _SCORE_LIMITS.get(rom, (-np.inf, np.inf))
    spec = EnvSpec(
        name=f"atari:{registration.id}",
        title=f"{registration.id} (Arcade Learning Environment)",
        n_agents=1,
        obs_shape=(STACK, FRAME_SIZE, FRAME_SIZE),
        n_actions=game.restrict_actions or n_actions,
        max_steps=max_steps,
        pixels=True,
        headline="mean_score",
        return_range=(max(lowest, -float(max_steps)), min(highest, float(max_steps))),
        reward_range=(max(lowest, -1.0), 1.0),
        random_steps=stickiness > 0,
        steps_per_second=60 / FRAMES_PER_STEP,
    )
    return RestorableDrawableSlots(spec, games, ["mean_score"])
