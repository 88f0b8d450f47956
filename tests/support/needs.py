"""A test that lacks a service or a program skips and says why. In CI it fails."""

import os
import shutil

import pytest
from django.db import connection

from .passes import SQLITE, this_pass


def need(is_there, what):
    if not is_there:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"This needs {what}.")


def need_program(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    need(path, f"{names[0]} on the PATH")
    return path


def need_postgresql():
    if this_pass() == SQLITE:
        pytest.skip("This runs in the pass on PostgreSQL.")
    need(connection.vendor == "postgresql", "PostgreSQL: set DATABASE_URL")


def need_redis():
    if this_pass() == SQLITE:
        pytest.skip("This runs in the pass with Redis.")
    need(os.environ.get("REDIS_URL"), "Redis: set REDIS_URL")


def has_pgvector():
    with connection.cursor() as cursor:
        cursor.execute("SELECT FROM pg_available_extensions WHERE name = 'vector'")
        return bool(cursor.rowcount)


def need_pgvector():
    need_postgresql()
    need(has_pgvector(), "the pgvector extension on the PostgreSQL server")
