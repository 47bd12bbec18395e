# With --adversary in a battle, over the map's own preset. The team must keep learning as its attackers change.
# A narrow network learns one way to win, and has no room for what to do when an attack spoils it.
agent: entity
rnn_hidden_dim: 64
mixing_embed_dim: 32
hypernet_embed_dim: 64
steps: 5e6
envs_per_actor: 256
round_steps: 8
env_steps_per_update: 512
batch_size: 12
continuing_episode: false
min_exploration: 0.05
lr: 5e-3
lr_decay: 1e-4
lr_anneal_steps: 1e6
weight_decay: 0.03
test_steps: 200000
test_episodes: 128
