"""The settings of a run: their schema, the presets, and those that users' classes declare."""
