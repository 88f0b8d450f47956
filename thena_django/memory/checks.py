"""System checks for the embedder and its vectors."""

from collections.abc import Sequence
from typing import Any

from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, DatabaseError, transaction

from ..conf import get_settings
from ..models import MemoryEntry
from .embed import SETTING, get_embedding


@checks.register("thena_django")
def check_embedder(**kwargs: Any) -> list[checks.CheckMessage]:
    try:
        get_settings()
    except ImproperlyConfigured:
        return []  # Another check reports it.
    try:
        embedding = get_embedding()
    except ImproperlyConfigured as error:
        return [checks.Error(str(error), id="thena_django.E101")]
    problems = embedding.embedder.check() if embedding else []
    return [checks.Error(f"{SETTING}: {each}", id="thena_django.E102") for each in problems]


@checks.register(checks.Tags.database)
def check_vectors(
    databases: Sequence[str] | None = None, **kwargs: Any
) -> list[checks.CheckMessage]:
    try:
        if DEFAULT_DB_ALIAS not in (databases or ()) or not (embedding := get_embedding()):
            return []
        entries = MemoryEntry.objects.lasting().unexpired()
        with transaction.atomic():
            count = entries.exclude(embedded_with__startswith=embedding.label_prefix).count()
    except (ImproperlyConfigured, DatabaseError):  # Reported above, or not migrated yet.
        return []
    warning = checks.Warning(
        f"Memory entries with no vector from {embedding.embedder.name!r} are found only by "
        f"keyword. There are {count:,}.",
        hint="Run `manage.py thena_reembed`.",
        id="thena_django.W101",
    )
    return [warning] if count else []
