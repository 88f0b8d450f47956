"""Fixtures that run a test on each search back end."""

import pytest
from django.db import connection

from tests.support.needs import has_pgvector, need_pgvector, need_postgresql
from thena_django.memory import InProcessSearch, PostgresSearch
from thena_django.memory.index.postgres import schema


class IndexedAtOnce(PostgresSearch):
    """As if a worker always came first. Otherwise a test's few entries would all be queued."""

    def candidates(self, scope, *query):
        self.catch_up(scope)
        return super().candidates(scope, *query)


@pytest.fixture(scope="module")
def search_tables(django_db_setup, django_db_blocker):
    if connection.vendor != "postgresql":
        yield
        return
    with django_db_blocker.unblock():
        schema.set_up(with_vectors=has_pgvector())
    yield
    with django_db_blocker.unblock():
        schema.drop()


@pytest.fixture(params=[InProcessSearch, IndexedAtOnce], ids=["in-process", "postgres"])
def backend(request, search_tables, db, configure):
    if request.param is IndexedAtOnce:
        need_postgresql()
        if "embedder" in request.fixturenames:
            need_pgvector()
    configure(SEARCH={"BACKEND": request.param})
    return request.param
