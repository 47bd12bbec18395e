# Laid over a game's preset whenever --dataset is given.
actors: 0
# On battles. From few episodes it learns far more than the flat network.
agent: entity
# Given its last action, a network learns to repeat that.
obs_last_action: false
# A hypernetwork can shrink its weights until CQL's penalty alone shapes the agents' values, which is cloning.
mixer: vdn
batch_size: 24
optimizer: soap
weight_decay: 0.1
lr: 5e-3
lr_decay: 3e-3
lr_anneal_steps: none
# A longer target values the dataset's players, and not the policy.
td_lambda: 0.3
update_target_interval: 5
