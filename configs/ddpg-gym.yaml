# A starting point for any Gymnasium game with continuous actions.
steps: 2e5
n_step: 3
noise_sigma: 0.3
env_steps_per_update: 16
batch_size: 256
optimizer: soap
lr: 2e-3
tau: 0.04
exploration_decay_per_update: 8e-5
