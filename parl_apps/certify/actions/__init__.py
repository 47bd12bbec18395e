"""`--method actions`: a win rate that no attacker who forces a few actions can go below."""
