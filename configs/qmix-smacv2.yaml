# As qmix-smac, but random teams and starts take longer to learn. Not tuned on the game.
steps: 10000000
envs_per_actor: 2
round_steps: 64
env_steps_per_update: 100
batch_size: 128
replay_buffer_size: 5000
replay_memory_mb: 5000
memory_warmup_size: 128
lr: 1e-3
lr_decay: 0
lr_anneal_steps: null
weight_decay: 0
optimizer: adam
agent: flat
rnn_hidden_dim: 64
mixing_embed_dim: 32
hypernet_embed_dim: 64
gamma: 0.99
min_exploration: 0.05
td_lambda: 0.4
update_target_interval: 100
exploration_decay: 9.5e-6  # over 100,000 steps
test_steps: 25000
test_episodes: 32
