obs_last_action: true
