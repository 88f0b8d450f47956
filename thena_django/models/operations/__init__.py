"""Workers, outages, schedules, spending and keys."""
