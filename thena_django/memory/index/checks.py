"""System checks for the search back end and the reranker."""

from collections.abc import Sequence
from typing import Any

from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS

from ...conf import get_settings
from . import rerank
from .backend import get_backend
from .postgres import schema
from .postgres.backend import HOW_TO_SET_UP, NOT_SET_UP, PostgresSearch


@checks.register("thena_django")
def check_search(**kwargs: Any) -> list[checks.CheckMessage]:
    try:
        get_settings()
    except ImproperlyConfigured:
        return []  # Another check reports it.
    found: list[checks.CheckMessage] = []
    try:
        get_backend()
    except ImproperlyConfigured as error:
        found.append(checks.Error(str(error), id="thena_django.E110"))
    try:
        reranking = rerank.get_reranking()
        problems = (
            [f"{rerank.SETTING}: {p}" for p in reranking.reranker.check()] if reranking else []
        )
    except ImproperlyConfigured as error:
        problems = [str(error)]
    return found + [checks.Error(each, id="thena_django.E111") for each in problems]


@checks.register(checks.Tags.database)
def check_search_index(
    databases: Sequence[str] | None = None, **kwargs: Any
) -> list[checks.CheckMessage]:
    try:
        backend, with_vectors = get_backend(), bool(get_settings().EMBEDDER)
    except ImproperlyConfigured:
        return []  # Reported above.
    if DEFAULT_DB_ALIAS not in (databases or ()) or not isinstance(backend, PostgresSearch):
        return []
    if not schema.is_set_up(with_vectors=with_vectors):
        return [checks.Warning(NOT_SET_UP, hint=HOW_TO_SET_UP, id="thena_django.W110")]
    return [
        checks.Warning(
            f"Vectors of {size:,} dimensions have no HNSW index, so a search of a large dataset "
            "compares them all.",
            hint="Run `manage.py thena_search_index`.",
            id="thena_django.W111",
        )
        for size in (schema.sizes_with_over(backend.exact_limit) if with_vectors else ())
        if size <= schema.MAX_INDEXED_DIMENSIONS and not schema.has_graph(size)
    ]
