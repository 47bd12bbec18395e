# Several maps in one run. Each round is of one map, so it is short and the rate is low.
agent: any-map
hidden_sizes: [64]
obs_last_action: true
envs_per_actor: 128
round_steps: 16
minibatches: 2
lr: 3e-3
entropy_weight: 0.02
test_steps: 200000
test_episodes: 64
