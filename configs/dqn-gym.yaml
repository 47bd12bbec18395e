# A starting point for any Gymnasium game with discrete actions.
steps: 3e5
dueling: true
n_step: 3
env_steps_per_update: 32
batch_size: 256
optimizer: soap
lr: 2e-3
update_target_interval: 25
