"""A site that differs from ours in every way that we know of. It runs in child processes."""
