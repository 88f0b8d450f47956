"""Test cases: their expectations, scorers and files."""
