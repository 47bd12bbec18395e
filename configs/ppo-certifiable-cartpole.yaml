# The 200-step game of Policy Smoothing's published certificates. Give --obs-noise the sigma to certify, or
# half as much again: failures that are too rare to learn from at that sigma still lower its certificate.
env: gym:CartPole-v1
max_episode_steps: 200
obs_noise: 0.2
success_threshold: 195
steps: 2e6
lr_anneal_steps: 2e6
envs_per_actor: 128
round_steps: 64
recurrent: true
hidden_sizes: [32]
obs_last_action: true
chunk_length: 32
epochs: 2
minibatches: 4
gamma: 0.99
gae_lambda: 0.9
lr: 5e-3
entropy_weight: 0.01
test_steps: 2e5
test_episodes: 128
final_episodes: 256
