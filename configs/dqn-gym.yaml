# A starting point for any Gymnasium game with discrete actions.
steps: 3e5
dueling: true
n_step: 3
