"""Which game, and its options."""

from typing import Literal

from parl_apps.settings import Count, PositiveCount, Settings


class GameSettings(Settings):
    env: str
    """The game: battle:MAP, battle:FILE.yaml, smac:MAP, smacv2:NAME, tennis, unity:PATH, paddle, gym:ID or
    atari:ID."""
    max_episode_steps: PositiveCount | None = None
    """Cut episodes short after this many steps; by default the game's own limit."""
    difficulty: Literal["1", "2", "3", "4", "5", "6", "7", "8", "9", "A"] = "7"
    """Level of StarCraft II's built-in opponent (smac: and smacv2: games)."""
    sc2_replay_dir: str | None = None
    """Save .SC2Replay files of evaluation battles in this folder (smac: and smacv2: games)."""
    no_graphics: bool = False
    """Run the player without a window (unity: games)."""
    fixed_start: bool = False
    """Open every episode from the same place (the paddle game)."""
    restrict_actions: Count = 0
    """Keep only the first so many actions; 0 keeps all (atari: games)."""
