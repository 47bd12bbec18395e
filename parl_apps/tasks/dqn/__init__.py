"""Deep Q-learning, for games with discrete actions."""
