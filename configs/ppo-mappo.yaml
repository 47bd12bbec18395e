# MAPPO as Yu et al. (2022) ran it on SMAC's easy maps. On the hard ones they give 5 or 10 epochs.
steps: 1e7
envs_per_actor: 8
round_steps: 400
agent: flat
agent_specific_state: true
recurrent: true
hidden_sizes: [64, 64]
layer_norm: true
normalize_obs: false
obs_agent_id: true
obs_last_action: false
initial_std: 0.5
weight_lag: 0
epochs: 15
minibatches: 1
chunk_length: 10
gamma: 0.99
gae_lambda: 0.95
clip_range: 0.2
value_clip_range: 0.2
entropy_weight: 0.01
optimizer: adam
lr: 5e-4
lr_decay: 0
grad_clip: 10
test_steps: 8e4
test_episodes: 32
