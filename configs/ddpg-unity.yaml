# Steps of a Unity player are dear, so each is replayed many times.
# Tuned on the built-in Tennis.
extends: ddpg-tennis
steps: 2e5
envs_per_actor: 1
round_steps: 128
env_steps_per_update: 2
batch_size: 128
replay_buffer_size: 3e5
memory_warmup_size: 4000
lr: 1e-3
lr_anneal_steps: null
tau: 0.01
exploration_decay_per_update: 5e-5
min_exploration: 0.2
# A good policy's episode lasts 1,001 steps.
test_steps: 2e4
test_episodes: 5
final_episodes: 20
