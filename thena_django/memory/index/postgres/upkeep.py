"""What keeps the index whole without being asked: `migrate` sets it up, and workers fill it."""

from typing import Any

from django.apps import AppConfig
from django.db import DEFAULT_DB_ALIAS
from django.db.models.signals import post_migrate
from django.dispatch import receiver

from ....conf import get_settings
from ....runtime.poller import Poller
from ....runtime.pools import search_index_pool
from ..backend import get_backend
from . import queue, schema
from .backend import PostgresSearch


def is_chosen() -> bool:
    return isinstance(get_backend(), PostgresSearch)


@receiver(post_migrate)
def _set_up(app_config: AppConfig, using: str, **kwargs: Any) -> None:
    is_ours = app_config.name == "thena_django" and using == DEFAULT_DB_ALIAS
    if is_ours and is_chosen() and schema.exists(schema.ENTRIES):
        schema.set_up(with_vectors=bool(get_settings().EMBEDDER))


def search_index_pollers() -> list[Poller]:
    # It needs no wake: a search finds queued entries too.
    return [Poller("Indexing for search", _index_next)] if is_chosen() else []


async def _index_next(poller: Poller) -> float | None:
    return 0 if await search_index_pool(queue.index_batch) else None
