steps: 1e5
# An actor would only add start-up time. For --cluster, give --actors.
actors: 0
envs_per_actor: 32
round_steps: 16
hidden_sizes: [32, 32]
minibatches: 2
gamma: 0.99
gae_lambda: 0.9
lr: 5e-3
lr_decay: 5e-3
test_steps: 8000
test_episodes: 10
