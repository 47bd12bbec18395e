# For one player, whose steps are dear: Tennis's settings, with more passes over each round.
steps: 1e6
envs_per_actor: 1
round_steps: 2048
recurrent: false
hidden_sizes: [64, 64]
normalize_obs: true
gamma: 0.97
gae_lambda: 0.9
initial_std: 0.7
entropy_weight: 1e-3
epochs: 4
test_steps: 2e4
test_episodes: 10
final_episodes: 100
