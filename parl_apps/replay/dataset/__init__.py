"""Recorded episodes, read from a file as rounds."""
