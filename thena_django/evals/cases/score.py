"""How a replay did on one expectation."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Score:
    passed: bool
    #: The expectation in words, or the scorer's name.
    name: str = ""
    reason: str = ""
    is_model_judged: bool = False
    # Set if the text is a sentence of ours. See `engine.wording`.
    coded_name: dict[str, Any] | None = field(default=None, repr=False, compare=False)
    coded_reason: dict[str, Any] | None = field(default=None, repr=False, compare=False)
