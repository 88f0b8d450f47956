"""A rule-based stand-in for a language model, so that the demo runs with no key and no network."""

from .provider import StandInModel

__all__ = ["StandInModel"]
