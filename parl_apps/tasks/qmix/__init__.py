"""QMIX (Rashid et al., 2018): agents that act alone, trained as a team through a monotonic mixer."""
