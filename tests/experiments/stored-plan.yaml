algorithms: [dqn]
games: [paddle]
settings:
  steps: 300
  envs_per_actor: 4
  round_steps: 25
  hidden_sizes: [4]
  batch_size: 8
  env_steps_per_update: 20
  replay_buffer_size: 200
  memory_warmup_size: 100
  max_episode_steps: 50
  test_episodes: 2
  final_episodes: 4
seeds: [0]
