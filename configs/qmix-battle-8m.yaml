extends: qmix-battle-3m
steps: 1000000
env_steps_per_update: 512
replay_memory_mb: 400
test_steps: 25000
