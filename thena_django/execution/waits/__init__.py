"""Sleeps, waits for events, and the events that end them."""
