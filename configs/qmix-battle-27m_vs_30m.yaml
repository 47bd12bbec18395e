steps: 3e6
