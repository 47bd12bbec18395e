steps: 1e6
envs_per_actor: 128
round_steps: 32
recurrent: false
hidden_sizes: [64, 64]
# The rackets see mirrored courts.
obs_agent_id: false
normalize_obs: true
gamma: 0.97
gae_lambda: 0.9
# Wide at first: a racket jumps only when its second action passes 0.5.
initial_std: 0.7
entropy_weight: 1e-3
lr: 4e-3
lr_decay: 1e-3
test_steps: 5e4
test_episodes: 40
final_episodes: 100
