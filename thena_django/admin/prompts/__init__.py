"""Prompt versions: drafting, comparing, publishing and rolling back."""
