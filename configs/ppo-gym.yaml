steps: 1e6
envs_per_actor: 32
round_steps: 64
recurrent: false
hidden_sizes: [64, 64]
normalize_obs: true
gamma: 0.995
epochs: 4
lr: 4e-3
lr_decay: 1e-3
entropy_weight: 3e-3
test_steps: 4e4
test_episodes: 16
final_episodes: 100
