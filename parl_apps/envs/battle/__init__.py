"""A battle simulator with SMAC's interface. It is held to recordings of StarCraft II, but is not that game."""
