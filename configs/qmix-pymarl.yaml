# PyMARL's published QMIX settings, for results that compare with the literature's: --config qmix-pymarl
steps: 2050000
envs_per_actor: 1
round_steps: 32
env_steps_per_update: 50  # PyMARL updates once an episode: set this to your map's mean episode length
batch_size: 32
replay_buffer_size: 5000
replay_memory_mb: 5000
memory_warmup_size: 32
optimizer: rmsprop
lr: 5e-4
lr_decay: 0
weight_decay: 0
gamma: 0.99
td_lambda: 0
double_q: true
grad_clip: 10
update_target_interval: 200
exploration_start: 1
min_exploration: 0.05
exploration_decay: 1.9e-5  # over 50,000 steps
rnn_hidden_dim: 64
mixing_embed_dim: 32
hypernet_layers: 2
hypernet_embed_dim: 64
test_steps: 10000
test_episodes: 32
