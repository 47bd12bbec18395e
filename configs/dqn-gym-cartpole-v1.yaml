steps: 1.2e5
success_threshold: 475
envs_per_actor: 8
round_steps: 64
env_steps_per_update: 8
hidden_sizes: [64, 64]
dueling: true
n_step: 5
lr: 1e-3
update_target_interval: 100
exploration_steps: 15000
test_steps: 10000
test_episodes: 20
