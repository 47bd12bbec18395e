"""The Tennis of the Udacity Unity build, simulated."""
