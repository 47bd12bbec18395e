steps: 1e5
envs_per_actor: 32
round_steps: 32
hidden_sizes: [32, 32]
minibatches: 2
lr: 8e-3
lr_decay: 5e-3
test_steps: 8000
test_episodes: 32
