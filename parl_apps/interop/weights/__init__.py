"""What holds for the weights of any project: which arrays act, in what order, and on what input."""
