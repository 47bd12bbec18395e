# The entity network learns focused fire in far fewer steps. Small batches make the most of each second.
extends: qmix-mixed
agent: entity
steps: 4e6
env_steps_per_update: 256
batch_size: 10
replay_memory_mb: 1000
td_lambda: 0.6
lr: 4e-3
