# Explores for longer than its kind, and some seeds climb slowly.
steps: 1e7
env_steps_per_update: 384
exploration_decay: 1e-5
