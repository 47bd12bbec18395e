steps: 1e6
envs_per_actor: 16
round_steps: 128
recurrent: false
hidden_sizes: [64, 64]
epochs: 4
minibatches: 4
gae_lambda: 0.95
lr: 2e-3
entropy_weight: 0.003
test_steps: 2e4
test_episodes: 16
final_episodes: 100
