"""Puts runs through workers while all around them fails, and checks that none is harmed."""
