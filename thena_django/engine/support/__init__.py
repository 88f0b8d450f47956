"""Helpers that know nothing of agents: JSON values, secrets, types and tasks."""
