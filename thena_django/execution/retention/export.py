"""`export_person`: all that `erase` would delete, as JSON."""

import base64
from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.db import models
from django.utils import timezone

from ...conf.functions import get_mask
from ...db.clock import as_aware
from ...engine.support.secrets import mask_named_secrets
from ...engine.support.values import to_json
from ...models import (
    Approval,
    Attachment,
    ChatVisitor,
    FailedAttempt,
    InboundMessage,
    MemoryEntry,
    Message,
    Run,
)
from ...models.access import visible_to
from ...runtime.bridge import call_on
from ...runtime.pools import upload_pool
from .delete import BATCH, list_cascade
from .person import Holdings, Person, find_holdings

#: The site's own workings, which may hold its secrets. Every other column is exported.
_LEFT_OUT: dict[type[models.Model], tuple[str, ...]] = {
    Run: ("position", "traceback", "typed_output", "worker"),
    Approval: ("tool_schema",),
    FailedAttempt: ("traceback", "worker"),
    MemoryEntry: ("vector",),
    ChatVisitor: ("token_digest",),
    Attachment: ("content",),  # Read apart, as it may lie in a storage.
}


def export_person(
    *,
    session_id: str | None = None,
    phone_number: str | None = None,
    user: Any = None,
    person_id: str | None = None,
    tenant: str | None = None,
) -> dict[str, Any]:
    """Return what `erase` would delete with the same arguments, ready for `json.dump`.

    "rows" has a list of rows for each model, by its label. A file's `content` is in base64.
    """
    person = Person(
        session_id=session_id,
        phone_number=phone_number,
        user=user,
        person_id=person_id,
        tenant=tenant,
    )
    return export_holdings(find_holdings(person))


async def aexport_person(
    *,
    session_id: str | None = None,
    phone_number: str | None = None,
    user: Any = None,
    person_id: str | None = None,
    tenant: str | None = None,
) -> dict[str, Any]:
    """The async twin of `export_person`."""
    return await call_on(
        upload_pool,
        export_person,
        session_id=session_id,
        phone_number=phone_number,
        user=user,
        person_id=person_id,
        tenant=tenant,
    )


def export_holdings(holdings: Holdings, viewer: Any = None) -> dict[str, Any]:
    """Export the rows of this app and of the admin's log. The site's own tables are left to it."""
    ours = set(apps.get_app_config("thena_django").get_models())
    found = {}
    for model, ids in list_cascade(holdings.by_model(), within_app=True).items():
        rows = _read(model, sorted(ids), viewer if model in ours else None)
        found[model._meta.label] = [_as_json(model, row) for row in rows]
    return {
        "exported_at": as_aware(timezone.now()).isoformat(),
        "rows": {label: rows for label, rows in sorted(found.items()) if rows},
    }


def _read(model: type[models.Model], ids: list[Any], viewer: Any) -> Iterator[dict[str, Any]]:
    left_out = _LEFT_OUT.get(model, ())
    columns = [each.attname for each in model._meta.concrete_fields if each.name not in left_out]
    for start in range(0, len(ids), BATCH):
        rows = model._base_manager.filter(pk__in=ids[start : start + BATCH]).order_by("pk")
        yield from (rows if viewer is None else visible_to(viewer, rows)).values(*columns)


def _as_json(model: type[models.Model], row: dict[str, Any]) -> Any:
    mask = get_mask()
    for field in model._meta.concrete_fields:
        if (value := row.get(field.attname)) is None:
            continue
        if isinstance(field, models.JSONField):  # Such as a run's data, and tools' arguments.
            row[field.attname] = to_json(mask_named_secrets(value), mask)
        elif isinstance(field, models.DateTimeField):
            row[field.attname] = as_aware(value).isoformat()
        elif isinstance(field, models.BinaryField):
            row[field.attname] = base64.b64encode(value).decode()
        elif not isinstance(value, str | int | float):
            row[field.attname] = str(value)
    if model is Message and row["role"] == Message.Role.TOOL:
        row["content"] = mask(row["content"])
    elif model is InboundMessage and row["kind"] == InboundMessage.Kind.ODD:
        row["payload"] = None  # It may be a whole webhook, with other people's messages.
    elif model is Attachment:
        row["content"] = _content_of(Attachment(pk=row["id"], size=row["size"]))
    return row


def _content_of(attachment: Attachment) -> str | None:
    try:
        return base64.b64encode(attachment.read()).decode()
    except FileNotFoundError:
        return None
