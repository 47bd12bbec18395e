"""One folder per algorithm, each with its settings, Model, Algorithm and Agent."""
