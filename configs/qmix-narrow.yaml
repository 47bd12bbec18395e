# What the tuned presets of SMAC's maps share, above all networks half as wide as PyMARL's.
rnn_hidden_dim: 32
mixing_embed_dim: 16
hypernet_embed_dim: 32
lr_decay: 1e-3
update_target_interval: 10
