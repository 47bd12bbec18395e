"""From the names in `opponent` to a game in which they play the other army."""

from parl_apps.envs.contract import BatchEnv
from parl_apps.envs.lookup import make_env
from parl_apps.envs.settings import GameSettings


def open_game(game: GameSettings, n_envs: int, *, training: bool = False, drawing: bool = False) -> BatchEnv:
    """Any game, as `make_env` opens it, with its opponents. Only a network among them loads Paddle."""
    return make_env(game, n_envs, training=training, drawing=drawing)
