# It needs --messages.
steps: 8e5
# Here the time limit is the defeat. Bootstrapping from it makes waiting look better than winning.
continuing_episode: false
