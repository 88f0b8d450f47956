"""Replays: starting one, and comparing its results with the originals."""
