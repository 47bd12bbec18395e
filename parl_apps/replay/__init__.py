"""Replay buffers: whole episodes for recurrent agents, transitions for the rest."""
