steps: 400000
round_steps: 16
test_steps: 20000
