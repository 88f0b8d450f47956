"""Questions about the author's code that can be answered without running it."""

import inspect
from collections.abc import Callable
from typing import Any

from pydantic import PydanticUndefinedAnnotation, PydanticUserError

from ..engine.support.pydantic_types import adapter_for


def accepts(function: Callable[..., Any], count: int) -> bool:
    """Whether `function` can be called with so many positional arguments."""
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
