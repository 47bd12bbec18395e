steps: 40000
envs_per_actor: 8
round_steps: 32
env_steps_per_update: 20
batch_size: 256
optimizer: soap
hidden_sizes: [64, 64]
n_step: 3
gamma: 0.98
lr: 5e-3
tau: 0.1
exploration_decay_per_update: 5e-4
test_steps: 5000
# The start angle alone moves a return by hundreds, so choosing the best policy takes many episodes.
test_episodes: 50
