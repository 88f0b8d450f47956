"""System checks for searchable models."""

from collections.abc import Iterator
from typing import Any

from django.core import checks
from django.db import DatabaseError, NotSupportedError

from .declaration import Declaration, declarations, registered
from .validation import Mistake


@checks.register("thena_django")
def check_searchable_models(**kwargs: Any) -> list[checks.CheckMessage]:
    return [
        checks.Error(each.text, each.hint, str(declaration), f"thena_django.{each.check_id}")
        for declaration in registered
        for each in declaration.mistakes or _check_use(declaration)
    ]


def _check_use(declaration: Declaration) -> Iterator[Mistake]:
    if (first := declarations()[declaration.dataset, declaration.name]) is not declaration:
        yield Mistake(
            "E124",
            f"{first} is {first.name!r} in the dataset {first.dataset!r} already.",
            "Give one of them a `name`.",
        )
    try:
        # These refuse a slice, a union and values(), and send no query.
        declaration.queryset().filter(pk__in=[]).select_related()
    except Exception as error:
        if isinstance(error, DatabaseError) and not isinstance(error, NotSupportedError):
            return  # It reads a table that `migrate`, which runs this check, has yet to make.
        yield Mistake(
            "E125",
            f"get_queryset() cannot be used. {type(error).__name__}: {error}",
            f"Return a queryset of {declaration.model.__name__} that can be filtered: no slice, "
            "union or values(). It is called outside any request or run.",
        )
