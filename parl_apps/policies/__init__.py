"""A finished policy: load it, score it, export it."""
