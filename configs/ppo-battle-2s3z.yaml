steps: 1e6
