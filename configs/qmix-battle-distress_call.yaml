# It needs --messages.
extends: qmix-narrow
steps: 500000
# Here the time limit is the defeat. Bootstrapping from it makes waiting look better than winning.
continuing_episode: false
# The first wins at the outer posts are rare, and must be kept and replayed.
prioritised_replay: true
replay_buffer_size: 30000
round_steps: 8
env_steps_per_update: 256
batch_size: 64
memory_warmup_size: 64
replay_memory_mb: 150
lr: 7e-3
exploration_decay: 1e-5
test_steps: 20000
test_episodes: 128
