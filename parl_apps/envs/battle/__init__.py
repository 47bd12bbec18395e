"""A battle simulator with SMAC's interface. It follows recordings of StarCraft II, but is not that game."""

from parl_apps.envs.battle.starcraft2_env import StarCraft2Env

__all__ = ["StarCraft2Env"]
