"""Builds the checks' messages, also from an error that loading something raises."""

import inspect
import re
from collections.abc import Callable
from typing import Any

from django.core import checks
from pydantic import PydanticUndefinedAnnotation, PydanticUserError

from ..engine.support.pydantic_types import adapter_for


def report(code: str, problem: str, hint: str, obj: object = None) -> checks.CheckMessage:
    """Return an error or a warning, as the first letter of `code` says."""
    level = checks.Error if code.startswith("E") else checks.Warning
    return level(problem, hint=hint, obj=obj, id=f"thena_django.{code}")


def report_text(code: str, text: str, default_hint: str) -> checks.CheckMessage:
    """Report an error's text: its first sentence is the problem, and any others are the fix."""
    problem, *fix = re.split(r"(?<=\.) (?=[A-Z])", text, maxsplit=1)
    return report(code, problem.removesuffix(".") + ".", fix[0] if fix else default_hint)


def accepts(function: Callable[..., Any], count: int) -> bool:
    """Return whether `function` can be called with so many positional arguments."""
    try:
        # Not followed, because a decorator may supply arguments of its own.
        inspect.signature(function, follow_wrapped=False).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # A built-in that does not say.
        pass
    return True


def has_json_schema(annotation: Any) -> bool:
    try:
        adapter_for(annotation).json_schema()
    except (PydanticUserError, PydanticUndefinedAnnotation, TypeError):
        return False
    return True
