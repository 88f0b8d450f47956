"""Replays and test cases."""
