# As qmix-smac, but random teams and starts take longer to learn. Not tuned on the game.
extends: qmix-smac
steps: 10000000
env_steps_per_update: 100
batch_size: 128
memory_warmup_size: 128
td_lambda: 0.4
test_steps: 25000
