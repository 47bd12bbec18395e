"""A battle simulator with SMAC's interface. It follows recordings of StarCraft II, but is not that game."""
