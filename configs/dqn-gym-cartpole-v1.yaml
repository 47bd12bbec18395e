steps: 1.2e5
envs_per_actor: 16
round_steps: 32
env_steps_per_update: 48
batch_size: 512
optimizer: soap
replay_buffer_size: 5e4
hidden_sizes: [64, 64]
dueling: true
# Drifting off the track ends an episode rarely and late: long returns and squared errors carry that back.
n_step: 10
loss: mse
lr: 4e-3
lr_anneal_steps: 1.2e5  # at a constant rate the last policy can be far worse than the best
update_target_interval: 10
exploration_steps: 15000
test_steps: 10000
test_episodes: 20
