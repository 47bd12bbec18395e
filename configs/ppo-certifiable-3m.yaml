# Noise this strong is survivable, since action masks stay true. Give --obs-noise the sigma to certify.
env: battle:3m
obs_noise: 0.4
steps: 8e5
lr_anneal_steps: 8e5
envs_per_actor: 128
round_steps: 32
recurrent: true
hidden_sizes: [32]
obs_last_action: true
lr: 5e-3
test_steps: 1e5
test_episodes: 256
final_episodes: 256
