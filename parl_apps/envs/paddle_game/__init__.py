"""A paddle that keeps a ball off the floor."""
