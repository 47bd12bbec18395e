extends: qmix-crowd
state_last_action: false  # They would be most of the state.
