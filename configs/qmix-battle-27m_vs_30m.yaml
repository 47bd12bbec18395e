extends: qmix-crowd
steps: 3e6
state_last_action: false  # They would be most of the state.
