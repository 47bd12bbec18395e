# Explores for longer than its kind.
env_steps_per_update: 384
exploration_decay: 1e-5
