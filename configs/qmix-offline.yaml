# Laid over a game's preset whenever --dataset is given.
actors: 0
agent: entity
batch_size: 32
lr: 5e-3
lr_decay: 3e-3
lr_anneal_steps: none
td_lambda: 0.6
update_target_interval: 10
