# Explores for longer than the other hard maps, and some seeds climb slowly.
extends: qmix-hard
steps: 1e7
env_steps_per_update: 384
exploration_decay: 1e-5
