"""`unity:PATH`: a player per slot."""

import importlib.util
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from parl_apps.envs.adapters.slots import EXTERNAL_PATIENCE_SECONDS, Outcome, Slots
from parl_apps.envs.contract import Array, EnvSpec
from parl_apps.envs.faults import blaming
from parl_apps.envs.settings import GameSettings
from parl_apps.envs.tennis.physics import STEP_LIMIT
from parl_apps.errors import RunError, UserError, pip_command
from parl_apps.runtime.watchdog import patience

if importlib.util.find_spec("grpc") is None:
    raise UserError(f"unity: games need the Unity extra: {pip_command('install', 'grpcio')}")

from parl_apps.envs.adapters.unity.api4 import Api4Client
from parl_apps.envs.adapters.unity.player import API4_SERVICE, Player, find_executable

Sizes = tuple[int, int, int]
"""Agents, observation values and action values."""
Court = tuple[int, ...]


class UnityGame:
    """The player starts at the first reset, because it takes a seed only when it starts."""

    def __init__(
        self, executable: Path, no_graphics: bool, training: bool, sizes: Sizes | None, court: Court
    ) -> None:
        self._executable, self._no_graphics, self._training = executable, no_graphics, training
        self.sizes, self.court = sizes, court
        self._player: Player | None = None
        self._client: Any = None

    @contextmanager
    def _closed_on_failure(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.close()
            raise RunError(
                f"the Unity player {self._executable} sent an unreadable message: {error}"
            ) from None
        except BaseException:
            self.close()
            raise

    def _start(self, seed: int) -> None:
        self._player = player = Player(self._executable, self._no_graphics)
        greeting = player.greeting()
        if player.service == API4_SERVICE:
            if self.court:
                raise UserError(f"--court has no effect on {self._executable}, all of whose agents play")
            self._client = Api4Client(player, greeting, seed, self._training)
        else:
            from parl_apps.envs.adapters.unity.current import CurrentClient  # needs the mlagents extra

            self._client = CurrentClient(player, greeting, seed, self.court)
            self.court = self._client.court

    def reset(self, seed: int) -> Outcome:
        with self._closed_on_failure():
            if self._player is None:
                self._start(seed % 2**31)
            outcome: Outcome = self._client.reset()
            sizes = (*outcome.obs_NO.shape, self._client.n_actions)
            if self.sizes not in (None, sizes):
                raise RunError(
                    f"{self._executable} changed its numbers of agents, observations and actions"
                    f" from {self.sizes} to {sizes}"
                )
        self.sizes, self._return_N = sizes, np.zeros(sizes[0])
        return outcome

    def step(self, action_N: Array) -> Outcome:
        with self._closed_on_failure():
            outcome: Outcome = self._client.step(np.clip(action_N, -1, 1))
        self._return_N += outcome.reward_N
        outcome.measures = {"mean_score": self._return_N.max()}
        return outcome

    def close(self) -> None:
        player, self._player = self._player, None
        if player is not None:
            player.close()


@cache
def _measure(executable: Path, modified: int, no_graphics: bool, court: Court) -> tuple[Sizes, Court]:
    """Only a running player can tell its sizes. `modified` keeps a rebuilt one out of the cache."""
    with (
        patience(EXTERNAL_PATIENCE_SECONDS),
        blaming(f"unity:{executable}", "before its first step"),
        closing(UnityGame(executable, no_graphics, False, None, court)) as game,
    ):
        game.reset(seed=0)
        assert game.sizes is not None
        return game.sizes, game.court


def make(argument: str, n_envs: int, game: GameSettings, training: bool) -> Slots:
    path = Path(argument).expanduser().absolute()
    executable = find_executable(path)
    sizes, court = _measure(executable, executable.stat().st_mtime_ns, game.no_graphics, game.court)
    n_agents, obs_size, n_actions = sizes
    spec = EnvSpec(
        name=f"unity:{path}",
        title=f"{executable.name} (Unity build)",
        n_agents=n_agents,
        obs_shape=(obs_size,),
        n_actions=n_actions,
        max_steps=game.max_episode_steps or STEP_LIMIT,
        open_ended=not game.max_episode_steps,
        action_bounds=((-1.0,) * n_actions, (1.0,) * n_actions),
        headline="mean_score",
        external=True,
        settled=(("court", court),),
    )
    games = [UnityGame(executable, game.no_graphics, training, sizes, court) for _ in range(n_envs)]
    return Slots(spec, games, ["mean_score"])
