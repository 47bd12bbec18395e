"""`replay --output FILE.html`: episodes on one page, with the reasons behind each action."""
