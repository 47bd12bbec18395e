"""Those who learn beside a team in order to beat it. `contract.py` says how to add a kind."""
