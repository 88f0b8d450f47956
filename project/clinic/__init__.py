"""Doctors, slots and appointments, and the agents that work with them."""
