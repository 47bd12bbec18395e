# Games written in Python are slow to step, so each step is learned from more often than a built-in battle's.
steps: 100000
success_threshold: none
envs_per_actor: 8
round_steps: 32
env_steps_per_update: 50
exploration_decay: 3e-5
test_steps: 20000
test_episodes: 32
final_episodes: 100
