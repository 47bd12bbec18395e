# Some 25 agents: each episode is a large batch, and with so many exploring, one is nearly always astray.
# One agent's part in a long return is drowned by the others', so the targets are short.
extends: qmix-hard
steps: 2e6
envs_per_actor: 32
env_steps_per_update: 128
batch_size: 4
replay_buffer_size: 600
gamma: 0.95
td_lambda: 0.2
lr: 3e-3
lr_decay: 5e-4
exploration_decay: 4e-5
min_exploration: 0.02
test_episodes: 32
state_last_action: false  # They would be most of the state.
