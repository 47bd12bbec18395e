# Each agent's critic sees only its own observation and action; a short horizon keeps the others' noise out.
steps: 100000
gamma: 0.9
env_steps_per_update: 32
batch_size: 256
exploration_decay_per_update: 8e-4
test_steps: 10000
test_episodes: 16
optimizer: soap
lr: 2e-3
tau: 0.02
