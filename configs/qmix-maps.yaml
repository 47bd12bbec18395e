# Several maps in one run. Steps are summed over the maps, and each has a buffer of its own.
extends: qmix-hard
agent: any-map
steps: 1.2e7
lr_anneal_steps: 1.2e7
lr_decay: 2e-4
batch_size: 12
replay_buffer_size: 2000
memory_warmup_size: 32
exploration_decay: 5e-6
test_steps: 200000
