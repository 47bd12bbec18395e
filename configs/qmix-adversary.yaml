# With --adversary in a battle, over the map's own preset. The team must keep learning as its attackers change.
agent: entity
steps: 5e6
envs_per_actor: 256
round_steps: 8
min_exploration: 0.02
lr: 3e-3
lr_decay: 1e-4
lr_anneal_steps: 1e6
test_steps: 200000
test_episodes: 256
