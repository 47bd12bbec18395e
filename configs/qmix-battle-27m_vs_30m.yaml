replay_memory_mb: 4500  # room for 5,000 episodes; the other settings are the untuned defaults
