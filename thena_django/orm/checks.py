"""Tries a queryset's function outside any run, so that a system check can find a bad field."""

from contextlib import ExitStack
from typing import Any, NoReturn

from django.contrib.auth import get_user_model
from django.db import connections
from django.db.models.query import EmptyQuerySet

from ..engine.ambient import ambient
from ..engine.definition.toolset import call_with_context
from ..engine.errors import DefinitionError
from .tools import QuerysetTools, as_rows

_NO_CONTEXT: Any = None


def problem_of(toolset: QuerysetTools) -> DefinitionError | None:
    """None too if the function needs a real run or a query. Then only a run can tell."""
    try:
        with ExitStack() as stack:
            for connection in connections.all():  # A check also runs before `migrate`.
                stack.enter_context(connection.execute_wrapper(_refuse))
            values: Any = dict.fromkeys(
                ("session_id", "phone_number", "contact_name", "tenant"), "0"
            )
            stack.enter_context(ambient(**values, user=get_user_model()(pk=0)))
            given = call_with_context(toolset.queryset, _NO_CONTEXT)
    except Exception:
        return None
    if given is None or isinstance(given, EmptyQuerySet):  # Its answer to a stranger.
        return None
    try:
        toolset.columns_of(as_rows(given))
    except DefinitionError as error:
        return error
    return None


def _refuse(*query: object) -> NoReturn:
    raise RuntimeError("A system check makes no query.")
