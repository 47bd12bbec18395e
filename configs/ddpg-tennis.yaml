# Tuned for wall time: steps are nearly free here. `--config ddpg-unity` needs far fewer episodes.
steps: 1.4e6
envs_per_actor: 64
round_steps: 64
# An update costs Paddle much the same at any small size, so few and large ones are quickest.
optimizer: soap
env_steps_per_update: 256
batch_size: 384
# Large enough to remember serves and misses once nearly every step is part of a long rally.
replay_buffer_size: 1e6
memory_warmup_size: 2e4
hidden_sizes: [64, 64]
n_step: 5
gamma: 0.97
lr: 3e-3
lr_anneal_steps: 1.4e6  # at a constant rate the last policy can be far worse than the best
actor_lr_scale: 0.4
tau: 0.1
grad_clip: 1
action_penalty: 3e-3
# Wide at first: a racket jumps only when its second action passes 0.5.
noise_sigma: 0.3
exploration_decay_per_update: 5.6e-4
# With less, misses grow so rare that the policy forgets how to avoid them.
min_exploration: 0.35
test_steps: 4e4
test_episodes: 40
