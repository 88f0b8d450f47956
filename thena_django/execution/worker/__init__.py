"""A queued run is claimed and executed."""
