# PyMARL2's published QMIX settings: --config qmix-pymarl2
extends: qmix-pymarl
steps: 10050000
envs_per_actor: 8
episodes_per_update: 8
batch_size: 128
memory_warmup_size: 128
optimizer: adam
lr: 1e-3
qplex_layers: 2
td_lambda: 0.6  # 0.3 on 6h_vs_8z
update_target_interval: 25  # 200 episodes
exploration_steps: 100000  # 500000 on 6h_vs_8z
