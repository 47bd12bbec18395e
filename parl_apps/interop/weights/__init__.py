"""Other projects' weights files: which arrays act, in what order, and on what input."""
