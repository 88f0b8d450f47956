"""Requests for approval: storing them, and checking who decides and what they change."""
