# With --opponent league, over the map's own preset. The team must keep learning as its opponents change.
agent: entity
steps: 1e7
envs_per_actor: 128
round_steps: 8
lr: 4e-3
lr_decay: 1e-4
lr_anneal_steps: 1e6
test_steps: 200000
test_episodes: 256
