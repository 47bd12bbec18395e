steps: 3e5
envs_per_actor: 32
round_steps: 26
recurrent: false
hidden_sizes: [64, 64]
# These two let a speaker and a listener settle on a code sooner.
normalize_obs: true
entropy_weight: 2e-3
gamma: 0.95
gae_lambda: 0.8
epochs: 3
minibatches: 2
lr: 4e-3
lr_decay: 1e-3
test_steps: 1e4
test_episodes: 32
final_episodes: 100
