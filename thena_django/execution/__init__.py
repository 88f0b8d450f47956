"""Accepts runs, executes them, stores their progress and lets others follow it."""
