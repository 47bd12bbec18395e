obs_last_action: true
# With less, the team settles on a way to fight that wins about half its battles.
entropy_weight: 0.03
