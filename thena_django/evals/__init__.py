"""Replays of stored runs, and test cases."""

from importlib import import_module
from typing import TYPE_CHECKING

from .cases.score import Score
from .replay.errors import CannotReplay, CeilingReached, ProviderUnavailable
from .replay.recording import Behaviour, Call, Difference, Recording

if TYPE_CHECKING:
    from .cases.evaluation import Evaluation, aevaluate, evaluate
    from .cases.files import BadCaseFile, read_cases, write_cases
    from .cases.keep import keep_case
    from .cases.scorers import scorer

# These need the models, and a settings module or a site's models may import this package.
_MODULE_OF = {
    "BadCaseFile": "cases.files",
    "Evaluation": "cases.evaluation",
    "aevaluate": "cases.evaluation",
    "evaluate": "cases.evaluation",
    "keep_case": "cases.keep",
    "read_cases": "cases.files",
    "scorer": "cases.scorers",
    "write_cases": "cases.files",
}

__all__ = [
    "BadCaseFile",
    "Behaviour",
    "Call",
    "CannotReplay",
    "CeilingReached",
    "Difference",
    "Evaluation",
    "ProviderUnavailable",
    "Recording",
    "Score",
    "aevaluate",
    "evaluate",
    "keep_case",
    "read_cases",
    "scorer",
    "write_cases",
]

if not TYPE_CHECKING:  # Hidden from type checkers, so that they still reject a misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
