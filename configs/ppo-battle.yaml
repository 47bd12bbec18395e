# Tuned for wall time in the simulator. `--config ppo-mappo` has the published settings.
envs_per_actor: 128
round_steps: 32
recurrent: false
hidden_sizes: [64, 32]
gae_lambda: 0.8
lr: 5e-3
lr_decay: 2e-4
test_episodes: 128
