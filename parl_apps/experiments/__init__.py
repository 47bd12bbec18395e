"""Several seeds of one job, each a run of its own, side by side in one folder."""
