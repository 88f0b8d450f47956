"""Empties the database after a transactional test, at a fraction of the cost of Django's `flush`.

That one truncates every table, which on PostgreSQL makes new files for each table and index, and
then creates the content types and permissions again. This one deletes rows, and keeps those two.
"""

from django.db import connection, transaction
from django.test import TransactionTestCase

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
            _djangos_flush(test_case)
            self._kept_rows = _read_kept_rows()


def _read_kept_rows():
    with connection.cursor() as cursor:
        rows = []
        for table in _KEPT:
            cursor.execute(f"SELECT * FROM {table} ORDER BY id")
            rows += cursor.fetchall()
        return rows


def _delete_other_rows():
    names = connection.introspection.django_table_names(only_existing=True, include_views=False)
    tables = [connection.ops.quote_name(name) for name in sorted(names) if name not in _KEPT]
    with transaction.atomic(), connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # Wait, as TRUNCATE does, for a write that the test left on its way.
            cursor.execute(f"LOCK {', '.join(tables)} IN EXCLUSIVE MODE")
        for table in tables:
            cursor.execute(f"DELETE FROM {table}")
