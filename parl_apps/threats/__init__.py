"""What an attacker may do to a policy, and what the policy then knows of it."""
