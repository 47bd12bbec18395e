"""Stable-Baselines3 and sb3-contrib, whose zips say what they hold."""
