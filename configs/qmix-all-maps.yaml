# One team for SMAC's 23 maps: qmix --config qmix-all-maps
extends: qmix-maps
env: >-
  battle:3m, 8m, 25m, 5m_vs_6m, 8m_vs_9m, 10m_vs_11m, 27m_vs_30m, MMM, MMM2, 2s3z, 3s5z, 3s5z_vs_3s6z,
  3s_vs_3z, 3s_vs_4z, 3s_vs_5z, 1c3s5z, 2m_vs_1z, corridor, 6h_vs_8z, 2s_vs_1sc, so_many_baneling, bane_vs_bane, 2c_vs_64zg
steps: 2.4e7
lr_anneal_steps: 2.4e7
lr: 2e-3
lr_decay: 2e-5
weight_decay: 0.03
rnn_hidden_dim: 64
mixing_embed_dim: 32
hypernet_embed_dim: 64
envs_per_actor: 32
batch_size: 8
replay_buffer_size: 400
memory_warmup_size: 16
replay_memory_mb: 1000
update_target_interval: 50
exploration_decay: 4e-7
min_exploration: 0.02
test_steps: 500000
test_episodes: 32
