# A starting point for any Gymnasium game with continuous actions.
steps: 2e5
n_step: 3
noise_sigma: 0.3
