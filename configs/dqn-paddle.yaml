# Steps are nearly free here, so each is replayed about once and soon dropped. n-step returns follow the
# policy that played them, and a small buffer keeps that policy recent.
steps: 2.5e6
envs_per_actor: 256
round_steps: 32
# An update costs Paddle much the same at any small size, so few and large ones are quickest.
optimizer: soap
env_steps_per_update: 512
batch_size: 384
replay_buffer_size: 2e5
memory_warmup_size: 2e4
hidden_sizes: [48, 48, 48]
# Moving costs 0.1 in every state, which an advantage learns far more exactly than a whole Q value does.
dueling: true
n_step: 4
# The paddle crosses the field in 24 steps, so it need not look as far as the next hit.
gamma: 0.98
lr: 3e-3
lr_anneal_steps: 2.5e6  # at a constant rate the last policy can be far worse than the best
loss: mse
update_target_interval: 10
exploration_steps: 3e5
min_exploration: 0.05
test_steps: 2.5e5
test_episodes: 64
