# Games written in Python are slow to step, so each step is learned from more often than a built-in battle's.
steps: 100000
gamma: 0.9
envs_per_actor: 8
round_steps: 32
env_steps_per_update: 32
exploration_decay: 4e-5
min_exploration: 0.1
test_steps: 10000
test_episodes: 16
final_episodes: 100
