# Explores for longer and trusts its own returns less, as on the real game.
extends: qmix-hard
td_lambda: 0.3
exploration_decay: 5e-6
