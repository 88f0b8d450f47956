"""Runs wait in the database while their provider is down, and go on when it is back."""
