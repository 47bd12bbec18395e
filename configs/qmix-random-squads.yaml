# SMACv2 with 10 agents.
extends: qmix-random-teams
batch_size: 16
replay_memory_mb: 700
test_episodes: 128
