"""PyMARL's, PyMARL2's and EPyMARL's settings, in our terms."""
