"""A message becomes a queued run."""
