"""Prompt versions, replays and test cases."""
