# Some 25 agents: each episode is a large batch, and with so many exploring, one is nearly always astray.
extends: qmix-hard
steps: 2e6
envs_per_actor: 32
round_steps: 8
env_steps_per_update: 160
batch_size: 6
replay_buffer_size: 600
gamma: 0.97
exploration_decay: 4e-5
min_exploration: 0.01
test_episodes: 32
