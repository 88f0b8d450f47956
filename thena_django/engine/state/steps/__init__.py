"""A run's tree of steps, as it is recorded and observed."""
