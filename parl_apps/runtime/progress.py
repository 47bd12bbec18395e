"""What the work and its display agree on."""

STARTING = "starting (a first run also compiles)"
"""A note of progress which says that the speed so far tells nothing of the time left."""
IN_UPDATES = "updates  "
"""Opens the note of a training that counts updates, and not steps."""
