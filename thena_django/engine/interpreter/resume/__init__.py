"""Reads a stored position under code that may have changed since."""
