# With --opponent league, over the map's own preset. A league needs a long run, and its last policy is kept.
steps: 1e7
lr_anneal_steps: 1e6
test_steps: 200000
test_episodes: 256
