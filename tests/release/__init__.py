"""Holds the two promises: programs keep working, and what was stored still opens."""
