# A few units that must keep their distance: episodes are long, so a batch needs few.
extends: qmix-mixed
env_steps_per_update: 256
batch_size: 8
td_lambda: 0.7
lr: 4e-3
