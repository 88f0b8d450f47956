"""Threads, event loops and wake-ups. It knows nothing of agents."""
