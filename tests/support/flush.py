"""Empties the database after a transactional test, at a fraction of the cost of Django's `flush`.

That one truncates every table, which on PostgreSQL makes new files for each table and index, and
then creates the content types and permissions again. This one deletes rows, and keeps those two.
"""

import time

from django.db import OperationalError, connection, transaction
from django.test import TransactionTestCase

from thena_django.db.errors import is_lock_refused

_KEPT = ("django_content_type", "auth_permission")
_djangos_flush = TransactionTestCase._fixture_teardown


class QuickFlush:
    """Made while the database is as `migrate` left it."""

    def __init__(self):
        self._kept_rows = _read_kept_rows()

    def __call__(self, test_case):
        if test_case.databases == {"default"} and _read_kept_rows() == self._kept_rows:
            _delete_other_rows()
        else:
            with transaction.atomic():
                _wait_for_writers(_other_tables())
            _djangos_flush(test_case)
            self._kept_rows = _read_kept_rows()


def _read_kept_rows():
    with connection.cursor() as cursor:
        rows = []
        for table in _KEPT:
            cursor.execute(f"SELECT * FROM {table} ORDER BY id")
            rows += cursor.fetchall()
        return rows


def _other_tables():
    names = connection.introspection.django_table_names(only_existing=True, include_views=False)
    return [connection.ops.quote_name(name) for name in sorted(names) if name not in _KEPT]


def _delete_other_rows():
    tables = _other_tables()
    with transaction.atomic(), connection.cursor() as cursor:
        _wait_for_writers(tables)
        statements = [f"DELETE FROM {table}" for table in tables]
        for statement in [";".join(statements)] if _is_postgres() else statements:
            cursor.execute(statement)


def _wait_for_writers(tables):
    """Lock the tables, once a write that the test left on its way has ended.

    Waiting for one table while holding others could deadlock with that write, so each try gives
    them all back.
    """
    while _is_postgres():
        try:
            with transaction.atomic(), connection.cursor() as cursor:
                cursor.execute(f"LOCK {', '.join(tables)} IN EXCLUSIVE MODE NOWAIT")
                return
        except OperationalError as error:
            if not is_lock_refused(error):
                raise
            time.sleep(0.005)


def _is_postgres():
    return connection.vendor == "postgresql"
