# SMACv2 with 20 agents: each episode is a large batch.
extends: qmix-random-teams
envs_per_actor: 32
batch_size: 10
replay_buffer_size: 600
replay_memory_mb: 1000
min_exploration: 0.02
test_episodes: 64
