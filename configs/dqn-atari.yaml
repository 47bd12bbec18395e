# The Nature DQN's network, with double Q, duelling and 3-step returns. 100,000 frames take 0.7 GB; raise
# --replay-buffer-size towards the published million where the machine allows.
steps: 2e6
envs_per_actor: 4
round_steps: 32
env_steps_per_update: 4
batch_size: 32
replay_buffer_size: 1e5
memory_warmup_size: 1e4
hidden_sizes: [512]
dueling: true
n_step: 3
gamma: 0.99
lr: 1e-4
update_target_interval: 500
exploration_steps: 2e5
min_exploration: 0.01
test_steps: 5e4
test_episodes: 5
final_episodes: 10
