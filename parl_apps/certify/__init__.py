"""Certificates of what a policy keeps when its observations are attacked."""
