"""Replays of stored runs, and test cases."""
