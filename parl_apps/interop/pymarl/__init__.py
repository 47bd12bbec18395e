"""The settings, agents and checkpoints of PyMARL, PyMARL2 and EPyMARL."""
