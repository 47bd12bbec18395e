"""The run folder: settings, metrics, checkpoints and the VisualDL board."""
