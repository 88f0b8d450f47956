"""Searches entries by keyword and by vector."""
