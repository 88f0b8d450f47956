"""Fits a request to the server that will read it."""
