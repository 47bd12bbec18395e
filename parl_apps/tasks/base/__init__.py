"""What all tasks share: their contracts, and how a user's classes are fitted in."""
