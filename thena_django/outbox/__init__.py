"""Replies on their way out: queued with the end of a run, then delivered."""
