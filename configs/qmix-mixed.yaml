# Easy battles of many units, with the stock network.
extends: qmix-narrow
steps: 2e6
round_steps: 16
env_steps_per_update: 320
batch_size: 12
memory_warmup_size: 64
replay_buffer_size: 2000
replay_memory_mb: 300
gamma: 0.98
td_lambda: 0.5
lr: 5e-3
exploration_decay: 2e-5
min_exploration: 0.03
test_steps: 25000
test_episodes: 64
