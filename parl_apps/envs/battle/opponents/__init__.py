"""Those who command an army that no learner plays."""
