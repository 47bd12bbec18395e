"""The one loop that trains every task, and the scoring of what it makes."""
