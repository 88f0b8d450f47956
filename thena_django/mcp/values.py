"""Values that the site binds to a server: its headers, environment and hidden arguments."""

from collections.abc import Callable, Mapping
from typing import Any

from django.db.models import Model

from ..engine.definition.toolset import call_with_context
from ..engine.errors import DefinitionError, ToolsetUnavailable
from ..engine.state.context import Context
from ..engine.state.user_code import is_async
from ..engine.support.values import to_json
from ..engine.wording import Code

#: By name, a value or a function that gives the run's. A function takes `ctx` or nothing.
Values = Mapping[str, Any | Callable[..., Any]]


def checked_values(option: str, given: Values | None) -> dict[str, Any]:
    values = {} if given is None else given
    if not (isinstance(values, Mapping) and all(isinstance(name, str) for name in values)):
        raise DefinitionError(
            f"An MCPServer's {option} is not a dict of names.",
            'Give each a value or a function, as in {"tenant": current_tenant}.',
        )
    for name, value in values.items():
        if is_async(value):
            raise DefinitionError(
                f"{name!r} in an MCPServer's {option} is an async function.",
                "Give a plain one, or build the MCPServer in an async @toolset.",
            )
    return dict(values)


def read_values(option: str, given: Values, ctx: Context) -> dict[str, Any]:
    """The run's values, as JSON. It may query, so it is called on a thread."""
    values = {}
    for name, each in given.items():
        value = call_with_context(each, ctx) if callable(each) else each
        if isinstance(value, Model):  # It would be sent as its text, which two people may share.
            raise DefinitionError(
                f"{name!r} in an MCPServer's {option} is a {value._meta.object_name}.",
                "Give its key, as in lambda: current_user(required=True).pk.",
            )
        values[name] = to_json(value)
        # A server may well take "nobody" to mean everybody.
        if value is None or (callable(each) and values[name] in ("", [], {})):
            raise ToolsetUnavailable(Code.NO_BOUND_VALUE(name=name, option=option))
    return values
