# The real game is slow, so few are played at once and each round is used more. Not tuned on the game.
envs_per_actor: 2
round_steps: 400
gae_lambda: 0.9
epochs: 5
minibatches: 2
test_steps: 25000
test_episodes: 32
