"""Many replays as one job for the workers."""
