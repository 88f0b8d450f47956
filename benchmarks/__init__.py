"""Measures thena-django beside its peers, and sets each figure against its target."""
