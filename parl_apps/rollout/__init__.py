"""Actors that play batches of environments, and pools of them."""
