"""Other projects' formats. `files` reads a weights file of any of them, and `lookup` makes it a policy."""
