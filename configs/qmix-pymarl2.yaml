# PyMARL2's published QMIX settings: --config qmix-pymarl2
steps: 10050000
envs_per_actor: 8
round_steps: 32
episodes_per_update: 8
batch_size: 128
replay_buffer_size: 5000
replay_memory_mb: 5000
memory_warmup_size: 128
optimizer: adam
lr: 1e-3
lr_decay: 0
lr_anneal_steps: null
weight_decay: 0
gamma: 0.99
td_lambda: 0.6  # 0.3 on 6h_vs_8z
double_q: true
continuing_episode: false
grad_clip: 10
update_target_interval: 25  # 200 episodes
exploration_start: 1
min_exploration: 0.05
exploration_steps: 100000  # 500000 on 6h_vs_8z
agent: flat
rnn_hidden_dim: 64
mixer: qmix
mixing_embed_dim: 32
hypernet_layers: 2
hypernet_embed_dim: 64
test_steps: 10000
test_episodes: 32
