"""Deleting, erasing and pruning stored data."""
