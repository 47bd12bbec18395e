"""DDPG, and TD3 as an option, for games with continuous actions."""
