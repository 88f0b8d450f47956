"""Writes the admin's log. A site without `django.contrib.admin` has none.

Entries about a row are deleted with it (`execution/retention/`), so they may quote a contact.
"""

import json
from typing import Any

from django.apps import apps
from django.db.models import Model

#: `LogEntry.action_flag`. Its module cannot be imported unless the admin is installed.
_ADDITION, _CHANGE, _DELETION = 1, 2, 3


def addition(by: Any, row: Model) -> None:
    _write(by, _ADDITION, type(row), row.pk, str(row), json.dumps([{"added": {}}]))


def edit(by: Any, row: Model, fields: list[str]) -> None:
    change(by, row, json.dumps([{"changed": {"fields": fields}}]))


def change(by: Any, row: Model, what: str, reason: str = "") -> None:
    _write(by, _CHANGE, type(row), row.pk, str(row), f"{what}: {reason}" if reason else what)


def unnamed_change(by: Any, model: type[Model], about: str, what: str) -> None:
    """Log something that was done to no one row."""
    _write(by, _CHANGE, model, None, about, what)


def deletion(by: Any, model: type[Model], pk: object, about: str = "") -> None:
    """Log who deleted a row. Whom it was about must not stay on record."""
    _write(by, _DELETION, model, pk, about or f"{model._meta.verbose_name} {pk}", "")


def _write(by: Any, flag: int, model: type[Model], pk: object, about: str, message: str) -> None:
    if apps.is_installed("django.contrib.admin"):
        content_types: Any = apps.get_model("contenttypes", "ContentType").objects
        apps.get_model("admin", "LogEntry").objects.create(
            user_id=by.pk,
            content_type=content_types.get_for_model(model),
            object_id=None if pk is None else str(pk),
            object_repr=about[:200],
            action_flag=flag,
            change_message=message,
        )
