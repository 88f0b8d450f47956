"""How a replay did on one expectation."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Score:
    passed: bool
    #: The expectation in words, or the scorer's name.
    name: str = ""
    reason: str = ""
    is_model_judged: bool = False
