# Steps of a Unity player are dear, so each is replayed many times.
# Tuned on the built-in Tennis.
extends: ddpg-tennis
steps: 2e5
envs_per_actor: 1
round_steps: 128
env_steps_per_update: 12
batch_size: 384
replay_buffer_size: 3e5
memory_warmup_size: 4000
lr: 2e-3
lr_anneal_steps: null
tau: 0.06
exploration_decay_per_update: 3e-4
min_exploration: 0.2
# A good policy's episode lasts 1,001 steps.
test_steps: 2e4
test_episodes: 5
final_episodes: 20
